# SPDX-License-Identifier: MIT
"""Work for programs that we did not write. `scale` 1 takes each some tenths of a second."""
import itertools
from pathlib import Path

SQL = """
create table t(id integer primary key, name text, value integer);
with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
insert into t select i, 'row ' || (i * 7919 % 100003), i * 31 % 1009 from n;
create index by_name on t(name);
select count(*), sum(value), max(name) from t where name like '%7%';
"""
PYTHON = """
import collections, json
words = collections.Counter(str(i * i % 5003) for i in range({rounds}))
print(len(json.dumps(sorted(words.items()))), sum(i % 7 for i in range({rounds})))
"""
PERL = """
my %seen;
for my $i (1 .. {rounds}) {{
    my $word = "w" . $i * $i % 5003;
    $seen{{$1}}++ if $word =~ /(\\d\\d)$/;
}}
print join(",", map {{ "$_=$seen{{$_}}" }} sort keys %seen), "\\n";
"""


def text_file(size):
    """C headers, as a file of that many bytes in the working directory."""
    path = Path(f"text-{int(size)}")
    if not path.exists():
        headers = itertools.cycle(sorted(Path("/usr/include").rglob("*.h")))
        with open(path, "wb") as text:
            while text.tell() < size:
                text.write(next(headers).read_bytes())
            text.truncate(int(size))
    return path


def workloads(scale=1):
    text = text_file(scale * 4 * 2**20)
    return {
        "gzip": ["gzip", "-9", "-c", text],
        "sqlite3": ["sqlite3", ":memory:", SQL.format(rows=int(scale * 200_000))],
        "python3": ["/usr/bin/python3", "-IS", "-c", PYTHON.format(rounds=int(scale * 1_000_000))],
        "perl": ["perl", "-e", PERL.format(rounds=int(scale * 500_000))],
        "xz": ["xz", "-3", "-T2", f"--block-size={int(scale * 2**20)}", "-c", text],
    }
