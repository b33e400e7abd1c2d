# stall.c's meter under DEPTH Ruby frames: stall.rb SECONDS DEPTH ./libstall.so
require "fiddle"

METER = Fiddle::Function.new(Fiddle.dlopen(ARGV[2])["stall_meter"], [Fiddle::TYPE_LONG],
                             Fiddle::TYPE_VOID, need_gvl: true)

def descend(depth)
  depth > 1 ? descend(depth - 1) : METER.call((ARGV[0].to_f * 1000).to_i)
end

descend(ARGV[1].to_i)
