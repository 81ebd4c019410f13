import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

from benchmarks import flower
from fedtrail.member.home import Home
from fedtrail.member.keystore import save_key

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*command, cwd, status=0, **env):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def accuracy_in(output):
    return float(re.fullmatch(r"accuracy (\S+), audit pass\n", output)[1])


def test_own_model_learns_and_a_stranger_can_audit_its_bundle(tmp_path):
    assert accuracy_in(run(sys.executable, EXAMPLES / "own_model.py", cwd=tmp_path)) > 0.8

    audit = sys.executable, EXAMPLES / "audit_a_bundle.py", "run/run.car"
    key, checkpoint = "run/keys/auditor.key", (tmp_path / "run/checkpoint.txt").read_text().strip()
    assert run(*audit, checkpoint, key, cwd=tmp_path) == "pass: 24 fusions recomputed\n"
    assert "unchecked: no_key" in run(*audit, checkpoint, cwd=tmp_path, status=3)
    another_history = checkpoint[:-64] + "0" * 64
    assert "broken: " in run(*audit, another_history, key, cwd=tmp_path, status=1)


def test_flower_client_gives_the_same_model_under_flower_and_under_fedtrail(tmp_path):
    # Flower's packages come first, which also shows that fedtrail runs on the versions it pins.
    packages = sysconfig.get_path("purelib", "venv", {"base": str(flower.environment())})
    env = flower.OFFLINE | {"PYTHONPATH": packages, "FLWR_HOME": str(tmp_path)}
    folder, port = EXAMPLES / "flower", str(flower.free_port())
    run(sys.executable, folder / "with_flower.py", port, cwd=tmp_path, **env)
    assert accuracy_in(run(sys.executable, folder / "with_fedtrail.py", cwd=tmp_path, **env)) > 0.85

    with np.load(tmp_path / "flower.npz") as theirs, np.load(tmp_path / "fedtrail.npz") as ours:
        assert list(ours) == list(theirs) == ["arr_0", "arr_1"]
        for name in theirs:
            assert np.abs(theirs[name]).max() > 0.1
            np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-12)


def test_hugging_face_folder_is_pulled_and_loads_as_it_was(consortium, home, tmp_path):
    import torch
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 20}
    model = transformers.BertModel(transformers.BertConfig(num_attention_heads=2, **sizes)).eval()
    model.save_pretrained(tmp_path / "bert", max_shard_size="2KB")
    assert json.loads((tmp_path / "bert/model.safetensors.index.json").read_text())["weight_map"]
    save_key(home / "keys/0001.key", consortium.operator.key, password="")
    consortium.chain.deployment.save(Home(home).deployment_file)

    output = run(
        *(EXAMPLES / "publish_and_pull.sh", "bert", "copy"),
        cwd=tmp_path,
        PATH=sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        FEDTRAIL_IPFS=consortium.node.url,
        FEDTRAIL_IPFS_TOKEN=consortium.node.token,
    )

    assert output.endswith("The copy is identical.\n")
    pulled = transformers.BertModel.from_pretrained(tmp_path / "copy", local_files_only=True)
    words = torch.tensor([[1, 7, 12, 3]])
    assert torch.equal(pulled(words).last_hidden_state, model(words).last_hidden_state)
