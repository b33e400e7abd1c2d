# Profiles every node. Set the image and the server's address. No cluster has run this file: the
# tests run its capabilities and mounts under crun.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: truestack
spec:
  selector:
    matchLabels: {app: truestack}
  template:
    metadata:
      labels: {app: truestack}
    spec:
      hostPID: true  # -a means the PID namespace, and /proc/1/root leads to the runtime's files
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: truestack
          image: truestack
          args: [record, -a, --push, "http://pyroscope:4040", --label, "host=$(NODE)"]
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 10m, memory: 100Mi}
            limits: {memory: 400Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The default profiles forbid perf_event_open, and reading other containers' processes.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG]
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: authorities, mountPath: /etc/ssl/certs, readOnly: true}
      volumes:
        - {name: cache, hostPath: {path: /var/cache/truestack, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup}}
        - {name: authorities, hostPath: {path: /etc/ssl/certs}}
