fuzzers = []
foreach path : run_command(list_files, 'tests/fuzz', '.c', check: true).stdout().split()
  name = import('fs').stem(path)
  fuzzers += executable(name, name + '.c', dependencies: core, link_args: '-fsanitize=fuzzer')
endforeach
alias_target('fuzzers', fuzzers)
