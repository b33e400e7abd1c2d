"""Real programs from packages, as their users run them.

Commands are for bash, in an empty folder. $PORT is a free port on loopback, and $SERVED is
tests/field/served. Each takes a second or a few.
"""
import dataclasses
import pathlib
from typing import Callable, Optional

from harness import ROOT, conda, run
from releases import debian_folder


@dataclasses.dataclass
class Program:
    name: str
    command: str  # launched under the profiler, unless there is a `load`
    prepare: str = ""
    load: str = ""  # for a server, which is attached to while this runs
    ready: str = ""  # succeeds once the server answers; by default, once it listens
    home: Optional[Callable[[], pathlib.Path]] = None  # installs it, and gives $AT
    script_frame: str = ""  # a part of a frame that only its runtime's recipe can give
    in_ci: bool = False


def debian_13(package):
    """`$AT/run COMMAND` then runs a command in that root.

    No interpreter can be foreseen there, so its first moments are marked. Those run longer.
    """
    return lambda: debian_folder("trixie", package)


def conda_forge(*packages):
    return lambda: conda(*packages)


def against_musl(name):
    return lambda: pathlib.Path(
        run(ROOT / "scripts" / "musl-interpreter", name, timeout=900).stdout.strip())


def repeated(times, command):
    return f"for _ in $(seq {times}); do {command}; done"


def http(path, scheme="http", options=""):
    return f"wrk -t1 -c4 -d2 {options} '{scheme}://127.0.0.1:'$PORT'{path}' | grep Requests/sec"


AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
BIG_FILE = "/usr/lib/gcc/x86_64-linux-gnu/12/cc1"
BIG_TEXT = "cat /usr/lib/python3.11/*.py >text"
VIDEO = "ffmpeg -f lavfi -i testsrc2=size=1280x720:rate=25:duration=2 -pix_fmt yuv420p in.y4m"
PHP_PARSE = "/usr/share/php/PhpParser/{,Parser/}*.php " * 3
LUA_PATHS = ("export LUA_PATH='/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua' "
             "LUA_CPATH='/usr/lib/x86_64-linux-gnu/lua/5.1/?.so'")
LUACHECK = (LUA_PATHS + "; {} /usr/bin/luacheck" + " /usr/share/lua/5.1/luacheck" * 3
            + " || [ $? = 1 ]")
RDOC = "-rrdoc/rdoc -e 'RDoc::RDoc.new.document(%W[-q --dry-run --ri #{{Gem::RUBYGEMS_DIR}}/{}])'"
JAVAC = ("$AT/javac -nowarn --patch-module java.base=java.base -d out "
         "java.base/java/util/concurrent/*.java")
JAVA_SOURCES = "$AT/jar xf $AT/../lib/jvm/lib/src.zip java.base/java/util/concurrent"
NGINX = "nginx -p . -e stderr -c nginx.conf"
FILL_IN = 'sed "s|PROGRAMS|{0}|; s|PORT|$PORT|" {0}/nginx.conf >nginx.conf'
CERTIFICATE = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert"
REDIS = "redis-server --port $PORT --bind 127.0.0.1 --save ''"
REDIS_LOAD = "redis-benchmark -p $PORT -n 200000 -P 16 -r 9999 -t set,get,zadd,lpush,lrange_100"


def postgresql(name, binaries, **more):
    connect = "-h 127.0.0.1 -p $PORT -U nobody postgres"
    return Program(
        name, f"{binaries}/postgres -D data -p $PORT -k '' -c fsync=off",
        prepare=f"chmod 777 .; {binaries}/initdb -N -A trust --locale=C data",
        ready=f"pgbench -i -q {connect}", load=f"pgbench -c 2 -T 2 {connect}", **more)


ASSEMBLY = [
    Program("openssl, AES-GCM", "openssl speed -seconds 1 -bytes 16384 -evp aes-128-gcm",
            in_ci=True),
    Program("openssl, public keys", "openssl speed -seconds 1 rsa2048 ecdsap256 ecdhx25519"),
    Program("openssl, Debian 13", "$AT/run openssl speed -seconds 1 -bytes 8192 -evp "
            "chacha20-poly1305 sha256 sha512", home=debian_13("openssl")),
    Program("gnutls-cli", "timeout 9 gnutls-cli --benchmark-tls-ciphers || [ $? = 124 ]"),
    Program("gpg", repeated(3, f"gpg --homedir . --batch --passphrase x -c <{BIG_FILE} >out")),
    Program("x264", "x264 --preset slow -o out.264 in.y4m", prepare=VIDEO, in_ci=True),
    Program("x265", "x265 --preset fast -o out.265 in.y4m", prepare=VIDEO),
    Program("dav1d", repeated(12, "dav1d -q -i in.ivf --muxer null -o out"),
            prepare=f"{VIDEO}; ffmpeg -i in.y4m -c:v libsvtav1 -preset 12 in.ivf"),
    Program("ffmpeg", "ffmpeg -y -stream_loop 3 -i in.y4m -vf scale=960:540 -c:v mpeg4 out.mp4",
            prepare=VIDEO),
    Program("zstd -t", "zstd -t" + " file.zst" * 30, prepare=f"zstd {BIG_FILE} -o file.zst",
            in_ci=True),
    Program("numpy, matrix product", "/usr/bin/python3 -c 'import numpy\n"
            "a = numpy.ones((900, 900))\nfor _ in range(60): a @ a'", script_frame="<module>",
            in_ci=True),
    Program("PARI/GP on GMP", "echo 'default(realprecision, 10^6); Pi; exp(1.1);' | gp -q -s 500M"),
    Program("GraphicsMagick", "gm convert -size 2500x2500 plasma:fractal -blur 0x3 out.jpg"),
]

COMPILED = [
    Program("gcc", repeated(12, f"gcc -O2 -S {ROOT}/tests/programs/shapes.c")),
    Program("git", "git init -q; git add python; git -c user.name=a -c user.email=a@localhost "
            "commit -qm first; git gc -q", prepare="cp -r /usr/lib/python3.11 python"),
    Program("sqlite3", "sqlite3 file 'create table t as select value, hex(randomblob(9)) x from "
            "generate_series(1, 1000000); create index i on t(x); "
            "select count(distinct x) from t'"),
    Program("brotli", "brotli -q 10 text", prepare=BIG_TEXT),
    Program("jq", "jq -n '[range(300000) | {key: tostring, value: .}] | from_entries | length'"),
    Program("gawk", "gawk '{ for (i = 1; i <= NF; i++) n[tolower($i)]++ }'" + " text" * 12,
            prepare=BIG_TEXT),
    Program("ripgrep (Rust)", repeated(8, r"rg -c '\w{9}\s+\w{9}' /usr/include")),
    Program("ripgrep with PCRE2", repeated(8, r"rg -Pc '(\w{4})\s+\w+.*\1' text"),
            prepare=BIG_TEXT),
    Program("gofmt (Go 1.19)",
            "/usr/lib/go-1.19/bin/gofmt -l /usr/share/go-1.19/src/{net,runtime}"),
    Program("go build (1.26)", "GOCACHE=$PWD/go CGO_ENABLED=0 $AT/go build fmt",
            home=conda_forge("go-nocgo=1.26")),
]

SCRIPTS = [
    Program("pycodestyle (Python)", "/usr/bin/python3 -m pycodestyle -qq"
            + " /usr/lib/python3.11/_pydecimal.py" * 5 + " || [ $? = 1 ]",
            script_frame="check_logical"),
    Program("compileall (Python, Debian 13)", "PYTHONPYCACHEPREFIX=$PWD $AT/run python3.13 -m "
            "compileall -qf" + " /usr/lib/python3.13" * 6, home=debian_13("python3.13"),
            script_frame="compile_file"),
    Program("pod2man (Perl)", "pod2man" + " /usr/share/perl/5.36/CPAN.pm page.man" * 16,
            script_frame="Pod::Simple"),
    Program("pod2man (Perl, Debian 13)", "$AT/run pod2man"
            + " /usr/share/perl/5.40/CPAN.pm page.man" * 120, home=debian_13("perl"),
            script_frame="Pod::Simple"),
    Program("rdoc (Ruby)", f"ruby3.1 {RDOC.format('rubygems')}", script_frame="rdoc/parser",
            in_ci=True),
    Program("rdoc (Ruby with YJIT, Debian 13)", f"$AT/run ruby3.3 --yjit {RDOC.format('../3.3.0')}",
            home=debian_13("ruby3.3"), script_frame="rdoc/parser"),
    Program("php-parse (PHP)", f"php-parse --pretty-print {PHP_PARSE}", script_frame="PhpParser"),
    Program("preg_match (PHP with its JIT, Debian 13)", "$AT/run php8.4 -n -d "
            "zend_extension=opcache -d opcache.enable_cli=1 -d opcache.jit=tracing "
            "$SERVED/words.php 80000",
            home=debian_13("php8.4-cli"), script_frame="count_words"),
    Program("luacheck (Lua)", LUACHECK.format("lua5.1"), script_frame="parser.lua"),
    Program("luacheck (LuaJIT)", LUACHECK.format("luajit"), script_frame="parser.lua"),
    Program("luacheck (Lua on musl)", f"{LUA_PATHS}; $AT -e 'local text = io.read(\"a\") "
            "for _ = 1, 60 do require(\"luacheck\").check_strings{text} end' "
            "</usr/share/lua/5.1/luacheck/parser.lua", home=against_musl("lua"),
            script_frame="parser.lua"),
    Program("javac (Java 21)", JAVAC, prepare=JAVA_SOURCES, home=conda_forge("openjdk=21"),
            script_frame="com.sun.tools.javac"),
    Program("tsc (Node)", "node /usr/bin/tsc --target es2020 --lib es2020,dom one.ts",
            prepare="echo 'let x: number = 1' >one.ts", script_frame="checkSourceFile"),
]

SERVERS = [
    postgresql("PostgreSQL", f"{AS_NOBODY} /usr/lib/postgresql/15/bin", in_ci=True),
    postgresql("PostgreSQL, Debian 13", f"$AT/run {AS_NOBODY} /usr/lib/postgresql/17/bin",
               home=debian_13("postgresql-17 util-linux dash")),
    Program("Redis", REDIS, load=REDIS_LOAD, in_ci=True),
    Program("Redis, Debian 13", f"LC_ALL=C $AT/run {REDIS}", load=REDIS_LOAD,
            home=debian_13("redis-server")),
    Program("memcached", "memcached -u nobody -l 127.0.0.1 -p $PORT",
            load="perl $SERVED/memcached_load.pl $PORT"),
    Program("nginx with TLS and gzip", NGINX,
            prepare=f"{CERTIFICATE}; cp /usr/lib/python3.11/os.py page.html; "
            + FILL_IN.format("$SERVED"), in_ci=True,
            load=http("/page.html", "https", "-H 'Accept-Encoding: gzip' -H 'Connection: close'")),
    Program("nginx with LuaJIT", NGINX, prepare=FILL_IN.format(ROOT / "tests/programs/luajit"),
            load=http("/shop/items?count=200"), script_frame="shop.lua"),
    Program("gunicorn", "gunicorn -w 2 -b 127.0.0.1:$PORT --pythonpath $SERVED shop:serve",
            load=http("/"), script_frame="shop.py"),
    Program("gunicorn with gevent (greenlet 3)", "$AT/gunicorn -k gevent -b 127.0.0.1:$PORT "
            "--pythonpath $SERVED shop:serve", load=http("/"), script_frame="shop.py",
            home=conda_forge("python=3.12", "gevent", "gunicorn")),
    Program("PHP-FPM behind nginx", f"{NGINX} & php-fpm8.2 -F -R -p . -y $SERVED/fpm.conf",
            prepare=f"{CERTIFICATE}; " + FILL_IN.format("$SERVED"), ready="[ -S fpm.socket ]",
            load=http("/words.php", "https"), script_frame="count_words"),
    Program("jwebserver (Java 25)", "$AT/../lib/jvm/bin/jwebserver -p $PORT -o none",
            prepare="echo text >page.html", load=http("/page.html",
                                                      options="-H 'Connection: close'"),
            home=conda_forge("openjdk=25"), script_frame="sun.net.httpserver"),
    Program("an HTTP server on Node", "node $SERVED/shop.js $PORT", load=http("/"),
            script_frame="shop.js"),
]

PROGRAMS = ASSEMBLY + COMPILED + SCRIPTS + SERVERS
