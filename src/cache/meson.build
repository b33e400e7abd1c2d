# libdebuginfod is loaded only when it is wanted, since it brings all of libcurl with it.
libraries += cc.find_library('dl', required: false)

# An automatic entry is used only by a build that would have made the same one.
generated += custom_target('analysis_id', output: 'analysis_id.c', build_always_stale: true,
  command: [find_program('../../scripts/analysis-id'), '@OUTPUT@', meson.project_version(),
    dependency('libdw').version()])
