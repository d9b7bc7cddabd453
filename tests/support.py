"""Small models, and certificates that a test can forge."""

import hashlib
import json
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from nncert.models.folder import make_model, save_model
from nncheck.checking import check_certificate
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.models.architecture import Architecture

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the outside data is not here")

BAND = {"kind": "bandnorm", "low": "1", "high": "2"}
LAYERNORM = {"kind": "layernorm", "epsilon": "1e-5"}
RMSNORM = {"kind": "rmsnorm", "epsilon": "1e-6"}
TINY = {
    "vocabulary": 4,
    "context": 4,
    "width": 4,
    "layers": 2,
    "heads": 2,
    "mlp_width": 5,
    "norm": "none",
    "attention": {"kind": "sparsemax", "scale": "0.7"},
    "activation": {"kind": "leaky_relu", "slope": "0.01"},
}


def field(value):
    return Field(value, "test")


def model_of(changes, tensor):
    """A model whose tensors come from `tensor(role, shape)`."""
    architecture = Architecture(field(TINY | changes))
    tensors = {role: tensor(role, shape) for role, shape in architecture.shapes().items()}
    weights = File.of("model.safetensors", safetensors.numpy.save(tensors))
    return make_model(architecture.json, {role: role for role in tensors}, weights)


def random_model(seed, size=1.0, coarse=False, **changes):
    """Coarse weights are a few small halves, so that exact ties and zeros are common."""
    random = np.random.default_rng(seed)

    def tensor(_, shape):
        values = random.integers(-1, 2, shape) / 2 if coarse else random.normal(size=shape)
        return (values * size).astype(np.float32)

    return model_of(changes, tensor)


def table_model(embedding, unembedding, bias=None, **changes):
    """One silent layer, so that the final residual is the last token's row of `embedding`."""
    given = {
        "token_embedding.weight": embedding,
        "unembedding.weight": unembedding,
        "unembedding.bias": bias,
        "final_norm.weight": [1] * len(embedding[0]),
    }

    def tensor(role, shape):
        array = np.zeros(shape)
        if given.get(role) is not None:
            array[: len(given[role])] = given[role]
        return array

    sizes = {"vocabulary": len(embedding), "width": len(embedding[0]), "layers": 1, "heads": 1}
    return model_of(sizes | changes, tensor)


def contains(vector, numbers):
    pairs = zip(vector.values, numbers, strict=True)
    return all(abs(Fraction(x) * vector.denominator - v) <= vector.radius for v, x in pairs)


def edge(text):
    source, target = text.split(" -> ")
    return {"source": source, "target": target}


LAST_TOKEN = ["last = 0", "for token in tokens:", "    last = token", "return last"]
ECHO = {
    "domain": {"templates": [["any", "any"]], "slots": {"any": [0, 1]}},
    "candidates": [0, 1],
    "reference": LAST_TOKEN,
    "invariance": LAST_TOKEN,
}


class Forgery:
    """A certificate as JSON, with its model beside it."""

    def __init__(self, folder, body):
        self.folder, self.body = folder, body
        self.statement, self.evidence = body["statement"], body["evidence"]
        self.path = folder / "cert.json"
        self.repin()

    @staticmethod
    def copy(folder, name, kind=None):
        """Of a committed certificate, or of just one of its claims."""
        source = ROOT / "certs" / name
        body = json.loads(source.read_text())
        weights = source.parent / body["statement"]["model"]["weights"]["path"]
        shutil.copytree(weights.parent, folder / "model", dirs_exist_ok=True)
        if kind:
            at = [claim["kind"] for claim in body["statement"]["claims"]].index(kind)
            body["statement"]["claims"] = [body["statement"]["claims"][at]]
            body["evidence"] = [body["evidence"][at]]
        return Forgery(folder, body)

    @staticmethod
    def about(folder, model, claim, evidence=None, edges=None, task=ECHO):
        save_model(model, folder / "model")
        claim = {"kind": claim} if isinstance(claim, str) else claim
        statement = {"task": json.loads(json.dumps(task)), "claims": [claim]}
        if edges is not None:
            statement["circuit"] = {"ablation": "zero", "edges": list(map(edge, edges))}
        header = {"format": "nncert-certificate", "version": 1}
        return Forgery(folder, {**header, "statement": statement, "evidence": [evidence or {}]})

    def repin(self):
        paths = {"description": "model/model.json", "weights": "model/model.safetensors"}
        self.statement["model"] = {
            role: {"path": p, "sha256": hashlib.sha256((self.folder / p).read_bytes()).hexdigest()}
            for role, p in paths.items()
        }

    def write(self):
        self.path.write_text(json.dumps(self.body))
        return str(self.path)

    def check(self, **options):
        return check_certificate(self.write(), **options)

    def expect(self, verdict, reason="", **options):
        return expect(self.check(**options), verdict, reason)


def expect(report, verdict, reason=""):
    """Assert the verdict and its reason. Return the first claim's figures."""
    said = " ".join([report.message or "", *(line for c in report.claims for line in c.details)])
    assert report.verdict == verdict, said
    assert reason in said
    return report.claims[0].figures if report.claims else {}
