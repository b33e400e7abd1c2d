generated += custom_target(input: 'otel_keys.proto',
  output: ['otel_keys.pb-c.c', 'otel_keys.pb-c.h'],
  command: [find_program('protoc'), '--proto_path', meson.current_source_dir(),
    '--c_out=@OUTDIR@', 'otel_keys.proto'])
