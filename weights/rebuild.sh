#!/usr/bin/env bash
# Train the committed models and write their certificates again. Needs `nncert` on the PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
circuits=$(mktemp -d)
trap 'rm -r "$circuits"' EXIT

prove_circuit() {
  nncert extract "weights/$1" --task "$2" -o "$circuits/circuit.json"
  nncert prove "weights/$1" --task "$2" --circuit "$circuits/circuit.json" -o "certs/$3" "${@:4}"
}
all=equivalence,invariance,edge_necessity,robustness,faithfulness,minimality

nncert train small -o weights/small
prove_circuit small quote_close quote_close.json --claims $all
prove_circuit small bracket_type bracket_type.json --claims $all

nncert train small --seed 9 -o weights/branching
prove_circuit branching quote_close branching.json

nncert train small --seed 11 --steps 8 -o weights/undertrained
prove_circuit undertrained bracket_type refuted/undertrained.json || [ $? = 3 ]

for length in 10 16; do
  nncert train dyck:$length -o weights/dyck$length
  nncert prove weights/dyck$length --task dyck:$length -o certs/dyck$length.json
done

nncert train digits -o weights/digits
digit() {
  nncert robust weights/digits/network.onnx --image examples/digits/seven.png --label 7 "$@"
}
digit --epsilon 0.1 -o certs/digit.json
digit --epsilon 0.3 -o certs/refuted/digit.json || [ $? = 3 ]
digit --epsilon 0.1 --float32 -o certs/digit_float32.json

absorbing=(--network examples/float32/network.onnx)
nncert verify examples/float32/real.vnnlib "${absorbing[@]}" -o certs/absorbing_real.json
nncert verify examples/float32/float32.vnnlib "${absorbing[@]}" -o certs/refuted/absorbing_float32.json

nncert verify weights/digits/stroke.vnnlib --network weights/digits/network.onnx -o certs/query.json

contract() {
  nncert verify "examples/$1/$2.spec" --network "examples/$1/$3.toml" -o "certs/$4.json"
}
contract and_gate fuzzy network and_gate
contract and_gate exact network refuted/and_gate_exact
contract and_gate exact piecewise and_gate_piecewise
contract xor xor network xor
contract tanh controller network tanh
contract softmax steering network softmax

nncert equate examples/dyck/{spec,circuit}.prog -o certs/dyck_programs.json
nncert equate examples/dyck/{spec,count_only}.prog -o certs/refuted/count_only.json || [ $? = 3 ]
for length in 10 16; do
  nncert chain certs/dyck_programs.json certs/dyck$length.json -o certs/dyck${length}_chain.json
done
for pair in nesting parity quote; do
  nncert equate examples/programs/${pair}_{spec,automaton}.prog -o certs/${pair}_programs.json
done

distilled() { # the recipe, the model, the task, and more for `prove`
  nncert prove "weights/distilled/$1_$2" --task "$3" --circuit "$circuits/$1/$2/$3.circuit.json" \
    -o "certs/distilled/$3_$2.json" --claims equivalence,invariance,edge_necessity,robustness "${@:4}"
}
mkdir -p weights/distilled
for recipe in small anywhere; do
  nncert distill $recipe -o "$circuits/$recipe"
  for model in norm_free programs calibrated; do
    mkdir -p weights/distilled/${recipe}_$model
    cp "$circuits/$recipe/$model"/model.* weights/distilled/${recipe}_$model
  done
done
for job in "small quote_close" "small bracket_type" "anywhere quote_anywhere"; do
  read -r recipe task <<<"$job"
  distilled "$recipe" programs "$task" --claims faithfulness,programs_only,load_bearing
  distilled "$recipe" calibrated "$task" --claims programs_only --base "weights/distilled/${recipe}_norm_free"
done
nncert boundary weights/distilled/small_programs --task quote_close \
  --circuit "$circuits/small/programs/quote_close.circuit.json" -o certs/refuted/boundary.json || [ $? = 3 ]

# GPT-2. The text is the language reference that comes with Python 3.11.
python -c "from pydoc_data.topics import topics; print('\n'.join(topics.values()), end='')" >"$circuits/text.txt"
for task in quote_close bracket_type; do
  home=weights/gpt2/$task
  nncert distill gpt2_$task --text "$circuits/text.txt" -o "$circuits/$task"
  mkdir -p $home
  cp "$circuits/$task"/{model/*,circuit.json,gates.json} $home
  job=("$home" --task "gpt2_$task" --circuit "$home/circuit.json")
  nncert prove "${job[@]}" -o certs/gpt2/$task.json
  nncert boundary "${job[@]}" --wider gpt2_${task}_wider -o certs/gpt2/refuted/$task.json || [ $? = 3 ]
done
nncert import openai-community/gpt2 --layout gpt2 -o weights/gpt2/unedited
nncert prove weights/gpt2/unedited --task examples/gpt2/prompts.toml -o certs/gpt2/slow/whole_model.json

cd certs
python - >STATEMENTS <<'END'
from pathlib import Path
from nncert.certificates import read_certificate
for path in sorted(Path().rglob("*.json")):
    print(read_certificate(path).statement_sha256, path.as_posix())
END
