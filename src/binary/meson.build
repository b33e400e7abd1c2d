libraries += [dependency('libelf'), dependency('libdw'), dependency('zlib'), dependency('libzstd'),
  dependency('liblzma'), dependency('libxxhash'), cc.find_library('iberty')]
