// Every known row type of Claude Code's sessions, as of version 2.1.361. Rows without a `uuid` are not listed: they are
// not part of the conversation, but hold the queue, titles, costs, file backups, request copies and the UI's state.

import { type JsonObject, toObject, toStringOrEmpty } from "../jsonl.ts";
import { indexRowTypes, type RowType } from "../row-types.ts";

export const getClaudeRowHandling = indexRowTypes({
	userRow: { user: "" },
	reply: { assistant: "" },
	queuedMessage: { attachment: "queued_command" },
	hookOutput: { attachment: "hook_success hook_additional_context" },
	planModeStart: { attachment: "plan_mode plan_mode_reentry" },
	planModeEnd: { attachment: "plan_mode_exit" },
	todoList: { attachment: "task_reminder todo_reminder" },
	/** Ignored, because another row has the same information. `parseActiveBranch` follows a `compact_boundary`. */
	duplicate: {
		progress: "",
		system: "compact_boundary microcompact_boundary local_command api_error api_retry away_summary stop_hook_summary",
		attachment: `goal_status plan_file_reference invoked_skills task_status task_progress agent_mention peer_mention
			structured_output hook_blocking_error hook_stopped_continuation hook_permission_decision tool_host_result_lines
			inlined_image_paths`,
	},
	/** Ignored, because the next agent reads the current files and its own instructions. */
	fileContent: {
		attachment: `file already_read_file compact_file_reference pdf_reference directory mcp_resource edited_text_file
			edited_image_file opened_file_in_ide selected_lines_in_ide selected_lines_in_diff diagnostics nested_memory
			instructions relevant_memories memory_update cowork_memory_context read_truncation_notice dir_sync_notice`,
	},
	/** Ignored, because it describes Claude Code's own tools, settings and limits. */
	programState: {
		system: `turn_duration informational file_snapshot memory_saved bridge_status agents_killed permission_retry
			scheduled_task_fire model_fallback model_consent_fallback model_refusal_fallback model_refusal_no_fallback`,
		attachment: `environment model date date_change language session_context remote_session_change prompt_snapshot
			prefix_delta output_style output_style_instructions sandbox_instructions command_permissions auto_mode
			auto_mode_exit deferred_tools_delta deferred_tools_record agent_listing_delta skill_listing dynamic_skill
			mcp_instructions_delta mcp_dropped_tools_delta tool_hosts_notice hook_plugin_listing hook_cancelled
			hook_deferred_tool hook_error_during_execution hook_non_blocking_error hook_system_message async_hook_response
			async_hook_response_batch team_context teammate_shutdown_batch fork_briefing token_usage output_token_usage
			budget_usd max_turns_reached attention_budget context_efficiency proactivity thinking_stripped
			critical_system_reminder silent_turn_reminder total_tokens_reminder tool_search_usage_reminder batching_reminder
			batching_reminder_sent secondary_reminder secondary_reminder_sent bash_output_audience_note ultra_effort_enter
			ultra_effort_exit ultrathink_effort workflow_keyword_request workflow_size_guideline_change`,
	},
});

export function getClaudeRowType({ type, subtype, attachment }: JsonObject): RowType {
	const rowSubtype = type === "attachment" ? toObject(attachment).type : type === "system" && subtype;
	return { type: toStringOrEmpty(type), subtype: toStringOrEmpty(rowSubtype) };
}
