# Enters and leaves frames in every way, between two SIGURGs that tell a stepper where to look.
# Without arguments, it first writes every chain of frames that the stretch goes through to the file `chains`.
def leaf; 1 end
def each_one; yield end
def raiser; throw(:out) end

def work
  1.times { leaf }
  each_one { [1].each { leaf } }
  catch(:out) { 1.times { raiser } }
  FIBER.resume
end

FIBER = Fiber.new { loop { leaf; Fiber.yield } }
FIBER.resume
chains = { "<main>" => true }
trace = TracePoint.new(:call, :b_call, :c_call) do |point|
  labels = caller_locations(1).map(&:label).reverse
  chains[labels[...-1].join("\t")] = true if point.event == :b_call
  labels << point.method_id if point.event == :c_call
  chains[labels.join("\t")] = true
end
trace.enable if ARGV.empty? # a JIT compiles nothing that has been traced
work
Process.kill(0, $$)
trace.disable
chains.delete("<main>\tdisable")
File.write("chains", chains.keys.join("\n"))
work
Process.kill(:URG, $$)
work
Process.kill(:URG, $$)
