//! One move of the model, as the server-sent events of each vendor's API.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

pub enum Move {
    Say(&'static str),
    Call(Call),
}

pub struct Call {
    /// For Codex, it may start with a namespace and a slash.
    pub tool: String,
    /// An object, or for one of Codex's custom tools a string.
    pub arguments: Value,
}

/// `None` if `path` is no route of a model.
pub fn events(path: &str, next: &Move) -> Option<String> {
    static MOVES: AtomicU64 = AtomicU64::new(0);
    let id = format!("move_{}", MOVES.fetch_add(1, Ordering::Relaxed));
    let named =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    let unnamed = |event: &Value| format!("data: {event}\n\n");
    match path.split('?').next()?.rsplit(['/', ':']).next()? {
        "messages" => Some(messages(&id, next).iter().map(named).collect()),
        "responses" => Some(responses(&id, next).iter().map(named).collect()),
        "streamGenerateContent" => Some(unnamed(&generate_content(next))),
        "completions" => Some(
            completions(&id, next).iter().map(unnamed).collect::<String>() + "data: [DONE]\n\n",
        ),
        _ => None,
    }
}

fn messages(id: &str, next: &Move) -> [Value; 6] {
    let (block, delta, stop) = match next {
        Move::Say(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Move::Call(call) => (
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": call.tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": call.arguments.to_string()}),
            "tool_use",
        ),
    };
    let usage = json!({"input_tokens": 10, "output_tokens": 1});
    let message = json!({
        "id": id, "type": "message", "role": "assistant", "model": "scripted", "content": [],
        "usage": usage,
    });
    [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn responses(id: &str, next: &Move) -> [Value; 3] {
    let item = match next {
        Move::Say(text) => json!({
            "type": "message", "role": "assistant", "id": id,
            "content": [{"type": "output_text", "text": text}],
        }),
        Move::Call(Call { tool, arguments: Value::String(input) }) => {
            json!({"type": "custom_tool_call", "call_id": id, "name": tool, "input": input})
        }
        Move::Call(Call { tool, arguments }) => {
            let (namespace, name) = tool.split_once('/').unzip();
            json!({
                "type": "function_call", "call_id": id, "namespace": namespace,
                "name": name.unwrap_or(tool), "arguments": arguments.to_string(),
            })
        }
    };
    let usage = json!({"input_tokens": 10, "output_tokens": 1, "total_tokens": 11});
    [
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn generate_content(next: &Move) -> Value {
    let part = match next {
        Move::Say(text) => json!({"text": text}),
        Move::Call(call) => json!({"functionCall": {"name": call.tool, "args": call.arguments}}),
    };
    json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 1, "totalTokenCount": 11},
    })
}

fn completions(id: &str, next: &Move) -> [Value; 2] {
    let (delta, stop) = match next {
        Move::Say(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Move::Call(call) => {
            let function = json!({"name": call.tool, "arguments": call.arguments.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
    };
    let chunk = |delta: Value, stop: Option<&str>| {
        json!({
            "id": id, "object": "chat.completion.chunk", "created": 1, "model": "scripted",
            "choices": [{"index": 0, "delta": delta, "finish_reason": stop}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11},
        })
    };
    [chunk(delta, None), chunk(json!({}), Some(stop))]
}
