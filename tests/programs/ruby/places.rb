# Spins in C at many kinds of place, and prints the backtrace of each: places.rb EXTENSION
#
# A backtrace is a line of frames, as a profile shows them under --lines, with tabs between.
require ARGV[0]
sleep 0.15 # a profiler needs a moment for an extension that has just been loaded
$stdout.sync = true
MILLISECONDS = 20

# Prints the caller's backtrace, and returns how long it is to spin.
def here
  frames = caller_locations(1).reverse.map do |frame|
    frame.path ? "#{frame.label} (#{frame.path}:#{frame.lineno})" : frame.label
  end
  $stdout.write(frames.join("\t") + "\n")
  MILLISECONDS
end

def work; spin(here) end

def lines
  spin(here)

  spin(here)
  # Each part of a line table: the listed ranks, the first block of bits, and later ones.
  [3, 30, 300].each do |count|
    eval("def long\n#{"x = [x, 1].size\n" * count}work\nx\nend", binding, "long.rb")
    long
  end
end

module Shapes
  class Square
    def initialize; work end
    def self.make; new end
    def a_method_with_a_name_too_long_to_lie_within_its_object; work end
    define_method(:defined) { work }
    def method_missing(*) work end
    def größe; work end
    alias aliased größe
    work
  end
end

def methods_and_blocks
  square = Shapes::Square.make
  square.a_method_with_a_name_too_long_to_lie_within_its_object
  square.defined
  square.missing
  square.aliased
  [1].each { { a: 1 }.each_pair { -> { work }.call } }
  eval("work", binding, "évalué.rb", 7)
end

def callbacks
  call_back { [2, 1].sort_by { |n| call_back { work } if n == 1; n } }
  (1..1).each_with_index.map { "a".gsub(/a/) { work } }
end

def exceptions
  call_back { raise IndexError }
rescue IndexError
  work
  catch(:out) do
    call_back { throw :out }
  ensure
    work
  end
end

def fibers
  fiber = Fiber.new do
    work
    Fiber.yield
    call_back { Fiber.new { work }.resume }
  end
  fiber.resume
  work
  fiber.resume
  Enumerator.new { |out| out << work }.next
end

def threads
  [Thread.new { work }, Thread.new { spin_without_gvl(here) }, Thread.new { call_back { work } }]
    .tap { work }.each(&:join)
end

def forked; Process.wait(fork { work }) end
def deep(depth) depth.zero? ? work : deep(depth - 1) end
def crossings(count) count.zero? ? work : call_back { crossings(count - 1) } end

lines
methods_and_blocks
callbacks
exceptions
fibers
threads
forked
deep(1000)
crossings(100)
