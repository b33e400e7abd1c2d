libraries += dependency('libbpf', version: '>= 1.1')
