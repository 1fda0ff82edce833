import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from tests.modules.images import made
from tidegate.config import Model
from tidegate.config.model import DINOV2
from tidegate.errors import InputError
from tidegate.modules import sessions
from tidegate.modules.images import networks, weights
from tidegate.modules.images.shapes import resized_positions


def class_token(found, images):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        token = networks.vit(found.transformer, tf.constant(images, tf.float32), False)
        sessions.assign(session, networks.pretrained_values(found, tf.compat.v1.global_variables()))
        return session.run(token)


def by_the_paper(tensors, family, image):
    before, after, up, down, _ = made.NAMES[family]

    def dense(x, name):
        kernel = tensors[f"{name}.weight"]
        return x @ kernel.reshape(len(kernel), -1).T + tensors[f"{name}.bias"]

    def norm(x, name):
        scores = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return scores * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    patches = image.reshape(4, 4, 4, 4, 3).transpose(0, 2, 4, 1, 3).reshape(16, -1)
    x = dense(patches, "embeddings.patch_embeddings.projection")
    x = np.vstack([tensors["embeddings.cls_token"][0], x])
    x += tensors["embeddings.position_embeddings"][0]
    for at in (f"encoder.layer.{block}." for block in range(made.BLOCKS)):
        parts = (f"{at}attention.attention.{part}" for part in ("query", "key", "value"))
        heads = (np.hsplit(dense(norm(x, at + before), part), made.HEADS) for part in parts)
        mixed = [special.softmax(q @ k.T / 8**0.5, 1) @ v for q, k, v in zip(*heads, strict=True)]
        y = dense(np.hstack(mixed), f"{at}attention.output.dense")
        x = x + y * tensors.get(f"{at}layer_scale1.lambda1", 1)
        y = dense(norm(x, at + after), at + up)
        x = x + dense(y * special.ndtr(y), at + down) * tensors.get(f"{at}layer_scale2.lambda1", 1)
    return norm(x, "layernorm")[0]


@pytest.mark.parametrize("family", made.NAMES)
def test_either_familys_weights_give_what_numpy_does(tmp_path, family):
    tensors, image = (
        made.transformer(tmp_path, family),
        np.random.default_rng(1).random((16, 16, 3)),
    )
    found = weights.for_model(Model(name="vit", weights=str(tmp_path)))
    assert (found.preprocessing.input_size, found.preprocessing.std[0]) == ((3, 16, 16), 0.25)
    expected = by_the_paper(tensors, family, image)
    np.testing.assert_allclose(class_token(found, image[None])[0], expected, atol=1e-4)


def test_positions_are_resized_as_pytorch_does():
    positions = np.r_[-1, np.arange(9) ** 2].astype("float32").reshape(1, 10, 1)
    np.testing.assert_array_equal(resized_positions(positions, 10), positions)
    # From torch.nn.functional.interpolate, with mode="bicubic".
    np.testing.assert_allclose(
        resized_positions(positions, 5).ravel(),
        [-1, 1.43076, 6.52237, 32.39737, 53.18076],
        atol=1e-4,
    )
    np.testing.assert_allclose(
        resized_positions(positions, 17)[0, 1:5, 0], [-0.68686, -0.5641, 0.91175, 2.6771], atol=1e-4
    )


def test_what_does_not_fit_is_named(tmp_path):
    made.transformer(tmp_path)
    with pytest.raises(InputError, match=r"weights of vit: set model\.name"):
        weights.for_model(Model(name="resnet18", weights=str(tmp_path)))
    with pytest.raises(InputError, match="less than one patch"):
        class_token(weights.fetch(str(tmp_path)), np.zeros((1, 3, 3, 3)))
    (tmp_path / "config.json").write_text('{"hidden_act": "relu"}')
    with pytest.raises(InputError, match=r"config\.json: hidden_act"):
        weights.fetch(str(tmp_path))


@pytest.mark.slow
def test_dinov2_gives_what_transformers_does():
    """benchmarks/transformer_reference.py compares every feature, on photos."""
    image = np.sin(np.arange(56 * 56 * 3, dtype=np.float32) / 50).reshape(1, 56, 56, 3)
    found = weights.fetch(DINOV2)
    assert (found.preprocessing.interpolation, found.preprocessing.crop_pct) == ("bicubic", 0.875)
    np.testing.assert_allclose(
        class_token(found, image)[0, :6],
        [-0.68359, 1.46633, 1.34605, 0.64222, 2.6938, -0.4132],
        atol=1e-3,
    )
