# The product's functions that a fuzzer stands in for.
wrapped = {
  'fuzz_host_files': ['procfs_open_root'],
  'fuzz_walker': ['remote_memory_read', 'remote_memory_watch', 'finish_walk', 'task_look_list'],
}

fuzzers = []
foreach path : run_command(list_files, 'tests/fuzz', '.c', check: true).stdout().split()
  name = import('fs').stem(path)
  link_args = ['-fsanitize=fuzzer']
  foreach function : wrapped.get(name, [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  fuzzers += executable(name, name + '.c', dependencies: core, link_args: link_args)
endforeach
alias_target('fuzzers', fuzzers)
