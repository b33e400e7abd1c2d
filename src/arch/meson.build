libraries += declare_dependency(link_args: '-lZydis')
