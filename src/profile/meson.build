libraries += [dependency('zlib'), dependency('libprotobuf-c')]
if get_option('static')
  libraries += [declare_dependency(link_args: '-lcurl'), dependency('openssl')]
else
  libraries += [dependency('dl'), dependency('libcurl').partial_dependency(compile_args: true)]
endif

generated += custom_target(input: 'formats/pprof.proto', output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
  command: [find_program('protoc'), '--proto_path', meson.current_source_dir() / 'formats',
    '--c_out=@OUTDIR@', 'pprof.proto'])

generated += custom_target(input: 'export/otlp.proto', output: ['otlp.pb-c.c', 'otlp.pb-c.h'],
  command: [find_program('protoc'), '--proto_path', meson.current_source_dir() / 'export',
    '--c_out=@OUTDIR@', 'otlp.proto'])

embed = [find_program('embed'), '@OUTPUT@', '@INPUT@']
generated += custom_target(input: ['web/flame_svg.css', 'web/flame_svg.js'],
  output: 'svg_assets.h', command: embed)
generated += custom_target(input: ['web/page.html', 'web/page.css', 'web/model.js', 'web/tree.js',
  'web/address.js', 'web/graph.js', 'web/timeline.js', 'web/tables.js', 'web/page.js'],
  output: 'html_assets.h', command: embed)
