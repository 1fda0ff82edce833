"""A transformer small enough to train in a test, with random weights as Hugging Face names them."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, HEADS, PATCH, BLOCKS = 16, 2, 4, 2
# What the block's four parts are called, and then what every name begins with.
NAMES = {
    "dinov2": ("norm1", "norm2", "mlp.fc1", "mlp.fc2", ""),
    "vit": ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense", "vit."),
}


def transformer(folder, family="dinov2", side=16):
    """Writes the weights, and returns their tensors without the prefix."""
    random, (before, after, up, down, prefix) = np.random.default_rng(0), NAMES[family]
    layers = {
        "embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH),
        "layernorm": (WIDTH,),
    }
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, (side // PATCH) ** 2 + 1, WIDTH),
    }
    for at in (f"encoder.layer.{block}." for block in range(BLOCKS)):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{at}attention.{part}"] = (WIDTH, WIDTH)
        layers |= {at + before: (WIDTH,), at + after: (WIDTH,)}
        layers |= {at + up: (24, WIDTH), at + down: (WIDTH, 24)}
        if family == "dinov2":
            shapes |= {f"{at}layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {
        name: random.normal(0, 0.4, shape).astype("float32") for name, shape in shapes.items()
    }
    folder.mkdir(exist_ok=True)
    save_file({prefix + name: each for name, each in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"num_attention_heads": HEADS}))
    processor = {"size": side, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return tensors
