<?php
// Every way in which PHP code comes to run. Each case reaches spin() by a stack of its own.
namespace Shop;
require __DIR__ . '/spin.php';

trait Priced { function price() { spin(); } }
class Basket { function inherited() { spin(); } }
class Cart extends Basket
{
    use Priced;
    function total() { spin(); }
    static function make() { spin(); }
    function later() { return function () { spin(); }; }
    function __call($name, $arguments) { spin(); }
    function __get($name) { spin(); }
    function __toString() { return (string)spin(); }
}
class Guard { function __destruct() { spin(); } }

function 名前() { spin(); }
function compare($a, $b) { return spin(); }
function guarded() { $guard = new Guard; }
function thrower() { $guard = new Guard; throw new \Exception; }
function catcher()
{
    try {
        array_map('Shop\thrower', [1]);
    } catch (\Exception $e) {
        spin();
    } finally {
        spin();
    }
}
function inner() { spin(); yield 1; spin(); }
function middle($source) { yield from $source; }
function outer($source) { yield from middle($source); }
function recurses($depth) { $depth ? recurses($depth - 1) : spin(); }

$cart = new Cart;
$cart->total();
$cart->inherited();
$cart->price();
Cart::make();
$cart->later()();
$cart->missing();
$cart->missing;
str_replace('a', 'b', $cart);
\str_replace('a', 'b', $cart);
(fn () => spin())();
(new class { function run() { spin(); } })->run();
名前();
$list = [1, 2];
usort($list, 'Shop\compare');
array_map('array_map', ['Shop\guarded'], [[1]]);
guarded();
catcher();
recurses(3);
foreach (inner() as $value);
foreach (outer(inner()) as $value);
$shared = inner();
[$one, $other] = [outer($shared), outer($shared)];
$one->current();
$other->current();
$one->next();
include __DIR__ . '/included.php';
require __DIR__ . '/included.php';
eval('spin();');
set_error_handler(function () { spin(); });
echo $undefined;
