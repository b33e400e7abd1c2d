# libdebuginfod is loaded only when it is wanted, since it brings all of libcurl with it.
libraries += [dependency('libdebuginfod').partial_dependency(compile_args: true),
  cc.find_library('dl', required: false)]
