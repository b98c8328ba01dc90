"""The HTML reader: any text is read, and no character is both visible and hidden."""

from collections import Counter

from filterd.mail.findings import create_findings
from filterd.mail.html.reader import HtmlReader

SEEDS = [
    b"<body bgcolor=#000 text=red><table><tr><td background=a><font color=fffff size=2>a<td>b</table></font>c",
    b"<style><!-- .a>#b,p{color:rgb(0,0,0,.5)!important}@media (max-width:500px){.a{display:block}} --></style>"
    b"<div class=a><p id=b>a<p hidden>b<li>c</div>",
    b"<a href='http://a.example/&#65;' title=\">\">a<b style='font:bold 1em/2 a;opacity:5%'>b</a>c</b><img src=a>",
    b"<p style='position:fixed;top:-1px;clip:rect(0 0 0 0);\\63 olor:hsl(9,9,9);/*a*/background:url(a)'>&amp;",
    b"V<!-- a -->i<!a>a<x>g</x>r<script>a<b</script>a<title>a</title><span style=font-size:0>x</span>",
    b"<!DOCTYPE html><style media=all>:root{--a:none;--b:var(--c,1px)}"
    b"[a^='b' i]>p+*~i:not(.a,:has(>b)){display:var(--a)}"
    b":nth-last-child(-2n + 3 of p):lang(en):empty,.\\61 {b{font-size:calc(var(--b)*2 - 1px)}}</style>"
    b"<div a=b lang=en><p class=a></p><b>a</b><i>b<b></b></i></div>",
    b"<details><summary>a</summary>b</details><div style='height:9px;width:20px;overflow:hidden'>"
    b"one two three four</div>"
    b"<table hidden>a<td>b<table><caption>c</table><textarea><p></textarea><body text=red><html class=a>",
    b"<base href=//a.example><form action=a><meta http-equiv=refresh content='0;url=b'>"
    b"<!--[if mso]><v:a href=c><![endif]-->",
]
WORDS = [
    *b"<details> <summary> <body <tbody> <iframe>".split(),
    *b"var(-- --a: :is( :has( :not( :nth-child( [a *= @supports & min(".split(),
    *b"<div <p <td <tr <table <font <a <style> </style> </div> </p> </a> </table> <!-- --> hidden &#x @media".split(),
    *b"style= class= id= href= color= bgcolor= color: background: font-size: font: display:none !important".split(),
    *b"rgb( hsla( url( calc( px em % currentcolor transparent overflow:hidden height: /* */".split(),
]


def check_input(data):
    source = data.decode(errors="replace")
    findings = create_findings()
    reader = HtmlReader(findings)
    visible = reader.read_document(source.encode())
    assert Counter("".join((visible + "".join(reader.hidden)).split())) <= Counter(source)
    return visible, reader.hidden, reader.links, list(reader.tags), dict(findings)
