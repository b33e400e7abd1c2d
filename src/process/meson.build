libraries += dependency('jansson')
