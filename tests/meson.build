cmocka = dependency('cmocka')

# Each unit/FOLDER/test_*.c is a program that tests src/FOLDER. All of them may use unit/support.
unit_tests = []
support_sources = []
foreach path : run_command(list_files, 'tests/unit', '.c', check: true).stdout().split()
  if path.contains('/support/')
    support_sources += '..' / path
  else
    unit_tests += '..' / path
  endif
endforeach

support = declare_dependency(include_directories: 'unit/support', dependencies: [core, cmocka],
  link_with: static_library('support', support_sources, dependencies: [core, cmocka]))
foreach path : unit_tests
  executable(import('fs').stem(path), path, dependencies: support)
endforeach

# Programs that the end-to-end tests drive.
foreach path : run_command(list_files, 'tests/tools', '.c', check: true).stdout().split()
  name = import('fs').stem(path)
  executable(name, 'tools' / name + '.c', dependencies: core)
endforeach
