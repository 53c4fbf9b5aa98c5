"""Chat templates for files that have none, where the vocabulary shows how the model marks its turns."""

from collections.abc import Collection


def _turns(opening: str, closing: str, start: str = "", assistant: str = "assistant", system: bool = True) -> str:
    """`opening` has ROLE in the place of the speaker. Without `system`, such turns are left for the caller to fold."""
    role = f"{{{{ '{assistant}' if turn.role == 'assistant' else turn.role }}}}"
    turns = "messages" if system else "messages if turn.role != 'system'"
    turn = f"{opening.replace('ROLE', role)}{{{{ turn.content }}}}{closing}"
    prompt = f"{{% if add_generation_prompt %}}{opening.replace('ROLE', assistant)}{{% endif %}}"
    return f"{start}{{% for turn in {turns} %}}{turn}{{% endfor %}}{prompt}"


_START = "{{ bos_token }}"
# By the control tokens that they need. ChatML is first, because fine-tunes add it to other families' vocabularies.
_TEMPLATES = {
    ("<|im_start|>", "<|im_end|>"): _turns("<|im_start|>ROLE\n", "<|im_end|>\n"),
    ("<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"): _turns(
        "<|start_header_id|>ROLE<|end_header_id|>\n\n", "<|eot_id|>", _START
    ),
    ("<start_of_turn>", "<end_of_turn>"): _turns("<start_of_turn>ROLE\n", "<end_of_turn>\n", _START, "model", False),
    ("<|turn>", "<turn|>"): _turns("<|turn>ROLE\n", "<turn|>\n", _START, "model"),
    ("<|system|>", "<|user|>", "<|assistant|>", "<|end|>"): _turns("<|ROLE|>\n", "<|end|>\n"),
    ("[INST]", "[/INST]"): _START
    + "{% for turn in messages %}{% if turn.role == 'user' %}[INST]{{ turn.content }}[/INST]"
    "{% elif turn.role == 'assistant' %}{{ turn.content + eos_token }}{% endif %}{% endfor %}",
}
TURN_MARKS = frozenset(mark for marks in _TEMPLATES for mark in marks)


def evident_template(tokens: Collection[str]) -> str | None:
    if "<|im_sep|>" in tokens:  # Phi-4 uses ChatML's tokens in a way of its own
        return _turns("<|im_start|>ROLE<|im_sep|>", "<|im_end|>")
    return next((template for marks, template in _TEMPLATES.items() if all(mark in tokens for mark in marks)), None)
