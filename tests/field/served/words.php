<?php
// Counts the words of this file, as often as the argument says.
function count_words(string $text): array {
    $counts = [];
    foreach (preg_split('/\R/', $text) as $line) {
        preg_match_all('/\b(?:[a-z]+(?:ing|ed|s)|\w{4,})\b/i', $line, $found);
        foreach ($found[0] as $word)
            $counts[$word] = ($counts[$word] ?? 0) + 1;
    }
    arsort($counts);
    return $counts;
}

$text = str_repeat(file_get_contents(__FILE__), 30);
for ($round = 0; $round < ($argv[1] ?? 1); $round++)
    $counts = count_words($text);
echo json_encode($counts);
