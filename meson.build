project('truestack', 'c', version: '0.1.0', license: 'BSD-2-Clause', meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DTRUESTACK_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wformat=2', '-Wmissing-prototypes', '-Wvla', '-Wno-missing-field-initializers',
  '-Wno-missing-braces', '-fstack-protector-strong', language: 'c')

include = include_directories('src')
list_files = find_program('scripts/list-files')

# Each folder's meson.build adds the libraries and generated files that it needs.
libraries = [dependency('threads'), cc.find_library('m')]
generated = []

# Each folder uses only those before it.
folders = ['base', 'arch', 'binary', 'lang', 'cache', 'process', 'profile', 'stacks', 'bpf',
  'record', 'stream', 'probe']
sources = []
foreach folder : folders + ['cli']
  if import('fs').exists('src' / folder / 'meson.build')
    subdir('src' / folder)
  endif
endforeach
foreach folder : folders
  sources += run_command(list_files, 'src' / folder, '.c', check: true).stdout().split()
endforeach

generated_headers = []
foreach target : generated
  foreach output : target.to_list()
    if output.full_path().endswith('.h')
      generated_headers += output
    endif
  endforeach
endforeach

core = declare_dependency(
  link_with: static_library('truestack', sources, generated, include_directories: include,
    dependencies: libraries),
  sources: generated_headers, include_directories: include, dependencies: libraries)

executable('truestack', run_command(list_files, 'src/cli', '.c', check: true).stdout().split(),
  dependencies: core, install: true)

if get_option('fuzzers')
  subdir('tests/fuzz')
endif
if get_option('tests')
  subdir('tests')
endif
