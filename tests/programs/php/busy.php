<?php
// busy.php ROUNDS: a word index, which is all short calls, callbacks, generators and exceptions.
class Word
{
    static $dropped = 0;
    public $text, $count;
    function __construct($text, $count) { $this->text = $text; $this->count = $count; }
    function __destruct() { self::$dropped++; }
}
function words($text) { foreach (preg_split('/\W+/', $text) as $word) yield strtolower($word); }
function all_words($text) { yield from words($text); }
function check($word) { if (strlen($word) < 3) throw new LengthException($word); }
function by_count($a, $b) { return $a->count <=> $b->count ?: strcmp($a->text, $b->text); }
function make($text, $count) { return new Word($text, $count); }
function index($text)
{
    $counts = [];
    foreach (all_words($text) as $word) {
        try {
            check($word);
            $counts[$word] = ($counts[$word] ?? 0) + 1;
        } catch (LengthException $e) {
        }
    }
    $words = array_map('make', array_keys($counts), $counts);
    usort($words, 'by_count');
    return serialize($counts);
}
for ($round = 0; $round < $argv[1]; $round++) {
    index(file_get_contents(__FILE__));
}
