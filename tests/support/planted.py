"""Makes up secrets at run time, in each service's format, and plants them in rows.

It shares no code with the rules that find them.
"""

import base64
import json
import re
import string
import textwrap
import uuid

_LETTERS = {
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "_-",
    "b": string.ascii_letters + string.digits + "+/",
    "l": string.ascii_letters,
    "c": string.ascii_uppercase + "234567",
    "s": string.ascii_lowercase + string.digits,
    "h": "0123456789abcdef",
    "d": string.digits,
    "p": string.ascii_letters + string.digits + "!#%^*",
}
# <a36> stands for 36 random letters and digits. The secret is what stands between « and », if they
# are there, and otherwise all of it.
FORMATS = {
    "age": "AGE-SECRET-KEY-1<c58>",
    "airtable": "pat<a14>.<h64>",
    "alibaba": "LTAI<a20>",
    "anthropic": "sk-ant-api03-<u93>AA",
    "anthropic oauth": "sk-ant-oat01-<u93>AA",
    "artifactory": "AKCp<a69>",
    "atlassian": "ATATT3xFfGF0<u170>=<c8>",
    "aws id": "AKIA<c16>",
    "aws secret": "aws_secret_access_key = «<b40>»",
    "aws session": "AWS_SESSION_TOKEN=«<b356>»",
    "azure client": "<a3>8Q~<a34>",
    "azure storage": "AccountName=shop;AccountKey=«<b86>==»;EndpointSuffix=core.windows.net",
    "azure signature": "https://shop.blob.core.windows.net/a?sv=2024-11-04&sig=«<a42>%3D»",
    "databricks": "dapi<h32>",
    "digitalocean": "dop_v1_<h64>",
    "discord": "M<a25>.<u6>.<u38>",
    "docker": "dckr_pat_<u27>",
    "doppler": "dp.pt.<a43>",
    "github": "ghp_<a36>",
    "github app": "ghs_<a36>",
    "github fine-grained": "github_pat_<a22>_<a59>",
    "gitlab": "glpat-<u20>",
    "google": "AIza<u35>",
    "google oauth": "ya29.<u140>",
    "google client": "GOCSPX-<u28>",
    "grafana": "glsa_<a32>_<h8>",
    "groq": "gsk_<a52>",
    "hugging face": "hf_<l34>",
    "jwt": "<jwt>",
    "linear": "lin_api_<a40>",
    "mailchimp": "<h32>-us<d2>",
    "mailgun": "key-<h32>",
    "notion": "ntn_<d11><a35>",
    "npm": "//registry.example/:_authToken=«npm_<a36>»",
    "openai": "sk-<a20>T3BlbkFJ<a20>",
    "openai project": "sk-proj-<u74>T3BlbkFJ<u74>",
    "openrouter": "sk-or-v1-<h64>",
    "deepseek": "sk-<h32>",
    "perplexity": "pplx-<a48>",
    "postman": "PMAK-<h24>-<h34>",
    "pypi": "pypi-AgEIcHlwaS5vcmc<u120>",
    "replicate": "r8_<a37>",
    "sendgrid": "SG.<u22>.<u43>",
    "shopify": "shpat_<h32>",
    "slack": "xoxb-<d12>-<d13>-<a24>",
    "slack webhook": "https://hooks.slack.com/services/T<c8>/B<c10>/«<a24>»",
    "square": "sq0csp-<u43>",
    "stripe": "sk_live_<a24>",
    "stripe webhook": "whsec_<a32>",
    "telegram": "<d10>:AA<u33>",
    "twilio": "SK<h32>",
    "vault": "hvs.<u95>",
    "xai": "xai-<a80>",
    "rsa key": "<RSA 1190>",
    "ec key": "<EC 121>",
    "openssh key": "<OPENSSH 290>",
    "postgres": "postgresql://shop:«<a16>»@db.internal:5432/shop",
    "mongodb": "mongodb+srv://shop:«<a8>%40<a8>»@cluster0.internal/shop",
    "redis": "redis://:«<h24>»@cache:6379",
    "connection string": "Server=db;User Id=shop;Password=«<p14>»;Encrypt=true",
    "bearer": 'curl -H "Authorization: Bearer «<a40>»" localhost',
    "basic": "Authorization: Basic «<b30>==»",
    "curl user": "curl -u shop:«<a14>» localhost",
    "api key header": "x-api-key: «<h32>»",
    "env key": "export WEATHER_API_KEY=«<a32>»",
    "env uuid": "HEROKU_API_KEY=«<uuid>»",
    "env password": "DB_PASSWORD='«<p16>»'",
    "json secret": '{"client_secret": "«<u40>»"}',
    "yaml password": "db:\n  password: «<a20>»",
    "python key": 'os.environ["MISTRAL_API_KEY"] = "«<a32>»"',
    "django": 'SECRET_KEY = "«<s25>!<s24>»"',
    "option": "deploy --token «<a24>» --yes",
    "query": "https://maps.internal/find?api_key=«<h32>»&q=Ayr",
}


def _filled(part, draw):
    if part == "uuid":
        return str(uuid.UUID(int=draw.getrandbits(128), version=4))
    if part == "jwt":
        claims = {"sub": str(draw.getrandbits(40)), "exp": 1900000000}
        parts = (
            *(json.dumps(own).encode() for own in ({"alg": "HS256"}, claims)),
            draw.randbytes(32),
        )
        return ".".join(base64.urlsafe_b64encode(own).decode().rstrip("=") for own in parts)
    if " " in part:
        name, size = part.split()
        body = textwrap.fill(base64.b64encode(draw.randbytes(int(size))).decode(), 64)
        return f"-----BEGIN {name} PRIVATE KEY-----\n«{body}»\n-----END {name} PRIVATE KEY-----"
    return "".join(draw.choices(_LETTERS[part[0]], k=int(part[1:])))


def make_secret(kind, draw):
    """Return a text that holds a secret of this kind, and the secret."""
    text = re.sub("<(.*?)>", lambda part: _filled(part[1], draw), FORMATS[kind])
    marked = re.search("«(.*)»", text, re.DOTALL)
    return re.sub("[«»]", "", text), marked[1] if marked else text


def remains(secret, written):
    """Say whether any ten characters in a row from the secret's second half are in the text."""
    tail = secret[len(secret) // 2 - 5 :]
    return any(tail[at : at + 10] in written for at in range(0, len(tail) - 9, 3))


def _chat(asked="Go on.", tools="Runs it.", arguments=None, result="Done.", **answer):
    function = {"name": "sh", "description": tools, "parameters": {"type": "object"}}
    call = {"type": "function", "function": {"name": "sh", "arguments": arguments or {"run": "ls"}}}
    messages = [
        {"role": "user", "content": asked},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": result},
        {"role": "assistant", "content": "That is all."} | answer,
    ]
    return {
        "messages": messages,
        "tools": [{"type": "function", "function": function}],
        "note": "-",
    }


def _dotnet(value):
    return re.sub("[+&']", lambda own: f"\\u{ord(own[0]):04X}", json.dumps(value)).replace(
        "/", "\\/"
    )


# Each makes a row with the text in one place. The last three are rows of other shapes.
PLACES = {
    "content": lambda text: _chat(f"Use this:\n{text}\nThanks."),
    "answer": lambda text: _chat(content=f"It is `{text}`."),
    "reasoning": lambda text: _chat(reasoning_content=f"I saw {text} there."),
    "arguments": lambda text: _chat(arguments={"lines": ["first", text]}),
    "arguments as JSON": lambda text: _chat(arguments=json.dumps({"text": f"first\n{text}\n"})),
    "result": lambda text: _chat(result=text),
    "numbered result": lambda text: _chat(
        result="".join(f"{n:6}\t{line}\n" for n, line in enumerate(text.splitlines(), 9))
    ),
    "JSON in JSON": lambda text: _chat(result=json.dumps({"body": _dotnet({"file": f"\t{text}"})})),
    "tool definition": lambda text: _chat(tools=f"Sign in with {text} first."),
    "kept column": lambda text: _chat() | {"note": text},
    "plain text": lambda text: {"text": f"Notes\n{text}", "note": "-"},
    "chosen": lambda text: {"prompt": "Key?", "chosen": text, "rejected": "No.", "note": "-"},
    "rejected": lambda text: {"prompt": "Key?", "chosen": "No.", "rejected": text, "note": "-"},
}


def all_text(output):
    """Return all that a build wrote as JSON Lines, with the ids decoded by the real tokenizer."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(output / "tokenizer" / "tokenizer.json"))
    texts = [file.read_bytes().decode("latin-1") for file in output.glob("*.*")]
    for shard in output.glob("*/data-*.jsonl"):
        for row in map(json.loads, shard.read_bytes().splitlines()):
            texts += (
                tokenizer.decode(v) if k.endswith("_ids") else str(v)
                for k, v in row.items()
                if k != "labels"
            )
    return "\n".join(texts)
