// Every known entry type of Codex's rollouts, as of version 0.182. A "legacy" rollout stores events, and a "paginated"
// one stores completed items in their place.

import { toObject, toStringOrEmpty } from "../jsonl.ts";
import { indexRowTypes, type RowType } from "../row-types.ts";
import type { RolloutEntry } from "./rollouts.ts";

export const getCodexRowHandling = indexRowTypes({
	/** Read before any other entry is handled. */
	header: { session_meta: "" },
	turnSettings: { turn_context: "" },
	summary: { compacted: "" },
	message: { response_item: "message" },
	subagentMessage: { response_item: "agent_message" },
	call: { response_item: "function_call custom_tool_call local_shell_call" },
	output: { response_item: "function_call_output custom_tool_call_output" },
	userMessage: { event_msg: "user_message", item_completed: "UserMessage" },
	goal: { event_msg: "thread_goal_updated" },
	reviewStart: { event_msg: "entered_review_mode", item_completed: "EnteredReviewMode" },
	reviewEnd: { event_msg: "exited_review_mode", item_completed: "ExitedReviewMode" },
	abort: { event_msg: "turn_aborted" },
	error: { event_msg: "error" },
	turnEnd: { event_msg: "task_complete turn_complete" },
	rollback: { event_msg: "thread_rolled_back" },
	subagentLink: {
		event_msg: "sub_agent_activity collab_agent_spawn_end",
		item_completed: "SubAgentActivity CollabAgentToolCall",
	},
	commandEnd: { event_msg: "exec_command_end", item_completed: "CommandExecution" },
	patchEnd: { event_msg: "patch_apply_end", item_completed: "FileChange" },
	mcpCallEnd: { event_msg: "mcp_tool_call_end", item_completed: "McpToolCall" },
	/** Ignored, because another entry has the same information. */
	duplicate: {
		retained_context: "",
		inter_agent_communication: "",
		event_msg: `agent_message context_compacted thread_settings_applied task_started turn_started view_image_tool_call
			dynamic_tool_call_request dynamic_tool_call_response collab_agent_interaction_end collab_waiting_end
			collab_close_end collab_resume_end`,
		item_completed: "AgentMessage Plan HookPrompt ContextCompaction DynamicToolCall ImageView FunctionCallOutput",
	},
	/** Ignored, because it is the model's reasoning or encrypted, or a tool without effects on the project. */
	modelInternal: {
		response_item: `reasoning compaction compaction_summary context_compaction web_search_call image_generation_call
			tool_search_call tool_search_output`,
		event_msg: "agent_reasoning agent_reasoning_raw_content web_search_end image_generation_end",
		item_completed: "Reasoning WebSearch ImageGeneration Extension",
	},
	/** Ignored, because it describes Codex's own settings and accounting. */
	programState: {
		world_state: "",
		dynamic_tools_updated: "",
		security_risk_score: "",
		id_allocation: "",
		token_usage_record: "",
		inter_agent_communication_metadata: "",
		response_item: "ghost_snapshot configuration_update",
		event_msg: "token_count thread_name_updated undo_completed guardian_assessment",
	},
});

export type CodexRowHandling = NonNullable<ReturnType<typeof getCodexRowHandling>>;

export function getCodexRowType({ kind, payload }: RolloutEntry): RowType {
	if (payload.type === "item_completed")
		return { type: payload.type, subtype: toStringOrEmpty(toObject(payload.item).type) };
	const hasSubtype = kind === "response_item" || kind === "event_msg";
	return { type: toStringOrEmpty(kind), subtype: hasSubtype ? toStringOrEmpty(payload.type) : "" };
}
