libraries += dependency('ncursesw')
