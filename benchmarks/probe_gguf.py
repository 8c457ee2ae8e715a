"""Writes a SmolLM2 checkpoint as 8-bit GGUF, for llama.cpp, whose packages come without a converter."""

import json
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0


def convert(repository, target):
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    folder = Path(snapshot_download(repository, allow_patterns=files))
    config, tokenizer, template = (json.loads((folder / name).read_bytes()) for name in files[:3])
    writer = gguf.GGUFWriter(target, "llama")
    add_shape(writer, config)
    add_vocabulary(writer, config, tokenizer)
    writer.add_chat_template(template["chat_template"])
    add_weights(writer, config, load_file(folder / "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer, config, tokenizer):
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {each["content"] for each in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if each in special else "NORMAL"] for each in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in weights.items():
        values = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows; the checkpoint pairs the two halves of each head.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if values.ndim == 2:
            writer.add_tensor(renamed, gguf.quantize(values, EIGHT_BIT), raw_dtype=EIGHT_BIT)
        else:
            writer.add_tensor(renamed, values)
