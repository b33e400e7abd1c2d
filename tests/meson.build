cmocka = dependency('cmocka')

# Each unit/test_*.c is a program. The other files there are helpers that all of them may use.
unit_tests = []
unit_helpers = []
foreach path : run_command(list_files, 'tests/unit', '.c', check: true).stdout().split()
  name = import('fs').stem(path)
  if name.startswith('test_')
    unit_tests += name
  else
    unit_helpers += 'unit' / name + '.c'
  endif
endforeach

helpers = static_library('helpers', unit_helpers, dependencies: [core, cmocka])
foreach name : unit_tests
  executable(name, 'unit' / name + '.c', link_with: helpers, dependencies: [core, cmocka])
endforeach

# Programs that the end-to-end tests drive.
foreach path : run_command(list_files, 'tests/tools', '.c', check: true).stdout().split()
  name = import('fs').stem(path)
  executable(name, 'tools' / name + '.c', dependencies: core)
endforeach
