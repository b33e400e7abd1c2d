# stall.c's meter under DEPTH distinct Ruby methods: stall.rb SECONDS DEPTH ./libstall.so
require "fiddle"

METER = Fiddle::Function.new(Fiddle.dlopen(ARGV[2])["stall_meter"], [Fiddle::TYPE_LONG],
                             Fiddle::TYPE_VOID, need_gvl: true)
depth = ARGV[1].to_i
levels = (1..depth).map do |level|
  call = level < depth ? "level_#{level + 1}" : "METER.call((ARGV[0].to_f * 1000).to_i)"
  "def level_#{level}\n  #{call}\nend\n"
end
eval(levels.join, binding, "levels.rb")
level_1
