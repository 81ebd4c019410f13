import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from fedtrail.cli.main import program
from fedtrail.clustering import federated
from fedtrail.detection import models
from fedtrail.detection.features import CHANNELS
from fedtrail.edge.export import export_onnx
from fedtrail.edge.releasing import publish_onnx
from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange.publishing import Listing, publish_path, recall
from fedtrail.exchange.pulling import checked_content
from fedtrail.fl.training.seeding import seeded
from fedtrail.fl.training.torch_trainer import tensors_of
from fedtrail.member.home import Home
from fedtrail.member.keystore import save_key
from fedtrail.protocol import tensors
from fedtrail.protocol.bodies import Notice
from fedtrail.trajectories.traffic import Lane, drive

pytestmark = pytest.mark.xdist_group("onnx")  # The exporter is slow to import.


def saved(model, path):
    path.write_bytes(tensors.dump(tensors_of(model)))
    return path


def session_of(path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read when the runtime loads.
    import onnxruntime

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def facts_of(session):
    return json.loads(session.get_modelmeta().custom_metadata_map["fedtrail"])


@pytest.fixture(scope="module")
def encoder():
    """A trained model, and the features that it was trained on."""
    ends = [(300, 0), (0, 300), (200, 200)]
    tracks = drive([Lane(str(end), ((0, 0), end), vehicles=8) for end in ends], rate=2)
    settings = federated.plan(tracks)
    with seeded(0):
        model, data = federated.build(settings), federated.prepare(tracks, settings)
        federated.train(model, data)
    return model, data.features.smooth


@pytest.mark.parametrize("architecture", models.ARCHITECTURES)
def test_detector_matches_pytorch_at_any_batch_and_length(architecture, tmp_path, capfd):
    with seeded(0):
        model = models.build(architecture).eval()
    export_onnx(saved(model, tmp_path / "model"), out := tmp_path / "detector.onnx")
    session, random = session_of(out), np.random.default_rng(0)

    for rows, samples in (1, 2), (1, 64), (3, 10), (17, 300), (2, 4000):
        features = random.normal(size=(rows, samples, CHANNELS)).astype(np.float32)
        features[..., -1] = 1
        features[1:, samples // 2 :] = 0  # Padding.
        (logits,) = session.run(["logits"], {"features": features})
        expected = model(torch.from_numpy(features)).detach().numpy()
        np.testing.assert_allclose(logits, expected, rtol=1e-5, atol=1e-5, strict=True)
    facts = facts_of(session)
    assert facts["source"] == tensors.digest(tensors_of(model)).hex()
    assert facts["thresholds"] == model.thresholds.tolist() and facts["labels"][0] == "normal"
    assert capfd.readouterr() == ("", "")
    for place in sys.prefix, Path(models.__file__).parent, tmp_path:
        assert os.fsencode(place) not in out.read_bytes()


def test_encoder_matches_pytorch_and_leaves_the_decoder_behind(encoder, tmp_path):
    model, features = encoder
    source, out = saved(model, tmp_path / "model"), tmp_path / "encoder.onnx"
    assert (
        CliRunner().invoke(program(), ["onnx", str(source), "--out", str(out)]).stdout == f"{out}\n"
    )
    session = session_of(out)

    for rows in features[:1], features, np.tile(features, (50, 1)):
        (latents,) = session.run(["latents"], {"features": rows})
        np.testing.assert_allclose(latents, federated.encode(model, rows), atol=1e-9, strict=True)
    assert facts_of(session)["network"] == "encoder"
    assert model.vae.mean.bias.double().detach().numpy().tobytes() in out.read_bytes()
    assert model.vae.output.bias.double().detach().numpy().tobytes() not in out.read_bytes()

    export_onnx(source, out)  # The same export again is no conflict.
    with pytest.raises(InputError, match="already exists"):
        export_onnx(source, source)
    assert source.read_bytes() == tensors.dump(tensors_of(model))


def test_published_export_descends_from_its_source(
    encoder, consortium, home, tmp_path, monkeypatch
):
    actor, source, out = consortium.operator, saved(encoder[0], tmp_path / "m"), tmp_path / "onnx"
    with pytest.raises(InputError, match="Publish it first"):
        publish_onnx(actor, source, out, Listing(name="edge"))
    assert not out.exists()
    parent = publish_path(actor, source, Listing(name="routes"))
    save_key(home / "keys/0001.key", actor.key, password="")
    consortium.chain.deployment.save(Home(home).deployment_file)
    monkeypatch.setenv("FEDTRAIL_IPFS", consortium.node.url)
    monkeypatch.setenv("FEDTRAIL_IPFS_TOKEN", consortium.node.token)

    done = CliRunner().invoke(
        program(), ["onnx", str(source), "--out", str(out), "--publish", "edge"]
    )

    assert done.stdout.startswith("edge@1, signed by 0x"), done.exception
    release = consortium.chain.sync().releases.find("edge")
    assert release.label.parents == (parent.record.index,)
    assert b"".join(checked_content(actor.reader, release)) == out.read_bytes()
    recall(actor, parent, Notice(reason="It is poisoned."))
    with pytest.raises(FedtrailError, match="recalled"):
        publish_onnx(actor, source, out, Listing(name="edge"))


def test_other_files_are_refused(encoder, tmp_path):
    (text := tmp_path / "text").write_text("not a model")
    damaged = dict(tensors_of(encoder[0]))
    damaged["vae.mean.bias"] = damaged["vae.mean.bias"] * np.nan
    (tmp_path / "damaged").write_bytes(tensors.dump(damaged))
    cases = {
        text: "not a safetensors file",
        tmp_path: "not a file",
        tmp_path / "damaged": "not finite",
        saved(torch.nn.Linear(2, 2), tmp_path / "linear"): "neither a detector nor",
    }
    for path, message in cases.items():
        with pytest.raises(InputError, match=message):
            export_onnx(path, tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()
