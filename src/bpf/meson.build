libraries += dependency('libbpf', version: '>= 1.1')

clang = find_program('clang')
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'])
multiarch = build_machine.cpu_family() + '-linux-gnu'

compiled = custom_target(input: 'programs/sampler.bpf.c', output: 'sampler.full.o', depfile: 'sampler.d',
  command: [clang, '-target', 'bpf', '-mcpu=v3', '-std=gnu11', '-O2', '-g', '-Wall', '-Wextra',
    '-DBPF_HOST_' + host_machine.cpu_family(),
    '-I', meson.project_source_root() / 'src', '-idirafter', '/usr/include' / multiarch,
    '-ffile-prefix-map=@0@=.'.format(meson.project_source_root()),
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
# Linking drops the DWARF and keeps the BTF.
linked = custom_target(input: compiled, output: 'sampler.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'])
generated += custom_target(input: linked, output: 'sampler.skel.h', capture: true,
  command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'sampler'])
