libraries += cc.find_library('Zydis')
