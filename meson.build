project('truestack', 'c', version: '0.1.0', license: 'BSD-2-Clause', meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DTRUESTACK_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wformat=2', '-Wmissing-prototypes', '-Wvla', '-Wno-missing-field-initializers',
  '-Wno-missing-braces', '-fstack-protector-strong', language: 'c')

if get_option('static')
  add_project_arguments('-DTRUESTACK_STATIC', language: 'c')
  add_project_link_arguments('-static-pie', '-Wl,--gc-sections', '-lbz2', language: 'c')
endif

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

program = executable('truestack',
  run_command(list_files, 'src/cli', '.c', check: true).stdout().split(), dependencies: core,
  install: true)

# For make deb. With Zydis inside, it needs only libraries that later releases have too.
zydis = custom_target(output: 'zydis.o',
  command: [find_program('scripts/build-zydis'), '@OUTPUT@', cc.cmd_array()])
executable('truestack-packaged', zydis, objects: program.extract_all_objects(recursive: false),
  dependencies: core, link_args: '-Wl,-z,relro,-z,now', build_by_default: false)

if get_option('static') # for tests in a guest
  executable('single_step', 'tests/tools/single_step.c', dependencies: core,
    build_by_default: false)
endif
if get_option('fuzzers')
  subdir('tests/fuzz')
endif
if get_option('tests')
  subdir('tests')
endif
