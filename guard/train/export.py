"""The torch models as quantised ONNX files, and back.

The graphs are written out rather than traced: they then use onnxruntime's fused kernels, and every
weight keeps its torch name, so that training can continue from a shipped file.
"""

from pathlib import Path

import onnx
import onnx.numpy_helper
import onnx.parser
import torch
from torch import Tensor

from guard.detect.views import Segment
from guard.train.gate import Gate
from guard.train.judge import ATTENTION_HEADS, EPSILON, HEAD_WIDTH, REACH, SCALE, WIDTH, Judge, Layer, by_head

# Seven bits: x86 processors without VNNI overflow on products of full eight-bit weights.
LEVELS = 63

_HEADER = """
<ir_version: 9, opset_import: ["" : 17, "com.microsoft" : 1]>
model (int64[L] ids, int64[L] kinds) => (float[N] logits)
"""


class _Graph:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.weights: dict[str, Tensor] = {}

    def constants(self, **values: object) -> None:
        self.weights.update({name: torch.as_tensor(value) for name, value in values.items()})

    def add(self, lines: str) -> None:
        self.lines.append(lines)

    def quantised_linear(
        self, name: str, linear: torch.nn.Module, source: str, by_token: bool = False
    ) -> None:
        weight, bias = linear.get_parameter("weight"), linear.get_parameter("bias")
        scales = weight.abs().amax(dim=1).clamp(min=1e-12) / LEVELS
        self.weights[f"{name}_weight"] = (weight.T / scales).round().to(torch.int8).contiguous()
        self.weights |= {f"{name}_scales": scales, f"{name}_bias": bias}
        product = "com.microsoft.DynamicQuantizeMatMul"
        if not by_token:
            self.add(f'{name} = {product}({source}, {name}_weight, {name}_scales, "", {name}_bias)')
            return
        # The kernel has one scale for its whole input, so one token's outlier would blur all the others.
        self.add(f"""{name}_top = ReduceMax <axes=[1]> ({source})  {name}_peak = Max({name}_top, floor)
            {name}_even = Div({source}, {name}_peak)
            {name}_raw = {product}({name}_even, {name}_weight, {name}_scales)
            {name}_scaled = Mul({name}_raw, {name}_peak)  {name} = Add({name}_scaled, {name}_bias)""")

    def keep(self, model: torch.nn.Module, *modules: str) -> None:
        for name, weight in model.state_dict().items():
            if any(part in name for part in modules):
                self.weights[_flat(name)] = weight

    def save(self, path: Path) -> None:
        model = onnx.parser.parse_model(_HEADER + "{" + "\n".join(self.lines) + "}")
        for name, weight in self.weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight.detach().numpy(), name))
        onnx.save(model, path)


def _flat(name: str) -> str:
    return name.replace(".", "_")


@torch.no_grad()
def save_judge(judge: Judge, path: Path) -> None:
    graph = _Graph()
    graph.keep(judge, "segments", "norm", "pool", "heads", "positions")
    graph.constants(words=judge.words.to(torch.int8), zero=0, one=1, reach=REACH, minus_reach=-REACH)
    graph.constants(scale=SCALE, floor=0.5, first=[0], second=[1], third=[2], flat=[-1], merged=[0, WIDTH])
    graph.constants(split=[0, ATTENTION_HEADS, HEAD_WIDTH], head_count=[ATTENTION_HEADS, 1, 1])
    # Only the band of relative positions that this length can reach is multiplied out.
    graph.add(f"""
        rows = Gather(words, ids)  vectors = Cast <to=1> (rows)  roles = Gather(segments, kinds)
        normed = LayerNormalization <epsilon={EPSILON:.9f}> (vectors, word_norm_weight, word_norm_bias)
        layers_0_in = Add(normed, roles)
        shape = Shape(ids)  length = Squeeze(shape)  steps = Range(zero, length, one)
        column = Unsqueeze(steps, second)  distance = Sub(column, steps)
        clipped = Clip(distance, minus_reach, reach)  band = Min(shape, reach)
        band_start = Sub(reach, band)  band_last = Add(reach, band)  band_stop = Add(band_last, one)
        offset = Add(clipped, band)  offsets = Expand(offset, head_count)
        offsets_t = Transpose <perm=[0,2,1]> (offsets)""")
    for number, layer in enumerate(judge.layers):
        assert isinstance(layer, Layer)
        _add_layer(graph, layer, judge.positions, f"layers_{number}", f"layers_{number + 1}_in")
    last = f"layers_{len(judge.layers)}_in"
    graph.add(f"""
        start = Gather({last}, first)  pooled = Gemm <transB=1> (start, pool_weight, pool_bias)
        active = com.microsoft.Gelu(pooled)  mean = ReduceMean <axes=[0]> ({last})
        both = Concat <axis=1> (active, mean)  row = Gemm <transB=1> (both, heads_weight, heads_bias)
        logits = Reshape(row, flat)""")
    graph.save(path)


def _add_layer(graph: _Graph, layer: Layer, positions: Tensor, n: str, output: str) -> None:
    for part in ("query", "key", "value"):
        graph.quantised_linear(f"{n}_{part}", layer.get_submodule(part), f"{n}_in")
        graph.add(f"""{n}_{part}_s = Reshape({n}_{part}, split)
            {n}_{part}_h = Transpose <perm=[1,0,2]> ({n}_{part}_s)""")
    for part, other, offsets in (("query", layer.key, "offsets"), ("key", layer.query, "offsets_t")):
        graph.weights[f"{n}_{part}_p16"] = by_head(other(positions)).mT.half()
        graph.add(f"""{n}_{part}_p = Cast <to=1> ({n}_{part}_p16)
            {n}_{part}_band = Slice({n}_{part}_p, band_start, band_stop, third)
            {n}_{part}_all = MatMul({n}_{part}_h, {n}_{part}_band)
            {n}_{part}_near = GatherElements <axis=2> ({n}_{part}_all, {offsets})""")
    graph.add(f"""
        {n}_key_t = Transpose <perm=[0,2,1]> ({n}_key_h)  {n}_content = MatMul({n}_query_h, {n}_key_t)
        {n}_key_near_t = Transpose <perm=[0,2,1]> ({n}_key_near)
        {n}_sum = Sum({n}_content, {n}_query_near, {n}_key_near_t)  {n}_scores = Mul({n}_sum, scale)
        {n}_attention = Softmax({n}_scores)  {n}_heads = MatMul({n}_attention, {n}_value_h)
        {n}_tokens = Transpose <perm=[1,0,2]> ({n}_heads)  {n}_merged = Reshape({n}_tokens, merged)""")
    norm = f"LayerNormalization <epsilon={EPSILON:.9f}>"
    graph.quantised_linear(f"{n}_mix", layer.mix, f"{n}_merged")
    graph.add(f"""{n}_mixed = Add({n}_in, {n}_mix)
        {n}_middle = {norm} ({n}_mixed, {n}_mix_norm_weight, {n}_mix_norm_bias)""")
    graph.quantised_linear(f"{n}_up", layer.up, f"{n}_middle")
    graph.add(f"{n}_active = com.microsoft.Gelu({n}_up)")
    graph.quantised_linear(f"{n}_down", layer.down, f"{n}_active", by_token=True)
    graph.add(f"""{n}_out = Add({n}_middle, {n}_down)
        {output} = {norm} ({n}_out, {n}_down_norm_weight, {n}_down_norm_bias)""")


def load_judge(path: Path) -> Judge:
    stored = {
        each.name: torch.tensor(onnx.numpy_helper.to_array(each))
        for each in onnx.load(path).graph.initializer
    }
    judge = Judge(len(stored["words"]))
    weights = {}
    for name in judge.state_dict():
        weight = stored[_flat(name)]
        if (scales := _flat(name).removesuffix("weight") + "scales") in stored:
            weight = (weight * stored[scales]).T
        weights[name] = weight
    judge.load_state_dict(weights)
    return judge


@torch.no_grad()
def save_gate(gate: Gate, path: Path) -> None:
    graph = _Graph()
    graph.keep(gate, "segments", "phrases", "hidden", "out")
    vectors = gate.vectors(torch.arange(len(gate.words)))
    step = vectors.std() / 6
    graph.constants(words=(vectors / step).round().clamp(-127, 127).to(torch.int8), step=step)
    graph.constants(first=[0], flat=[-1], row=[1, -1], sides=[[[int(Segment.ANSWER)]], [[int(Segment.USER)]]])
    graph.add("""
        rows = Gather(words, ids)  vectors = DequantizeLinear(rows, step)
        roles = Gather(segments, kinds)  states = Add(vectors, roles)
        turned = Transpose(states)  batch = Unsqueeze(turned, first)
        raw = Conv <pads=[1,1]> (batch, phrases_weight, phrases_bias)  phrases = Relu(raw)
        on_side = Equal(kinds, sides)  mask = Cast <to=1> (on_side)  sided = Mul(phrases, mask)
        peaks = ReduceMax <axes=[2]> (sided)  pooled = Reshape(peaks, row)
        hidden = Gemm <transB=1> (pooled, hidden_weight, hidden_bias)  active = Relu(hidden)
        out = Gemm <transB=1> (active, out_weight, out_bias)  logits = Reshape(out, flat)""")
    graph.save(path)
