// Formats and recognizes this package's markers in an agent's transcript: the messages that start a takeover, and calls
// to its MCP tools.

/** Matches the opening prompt. Pi inserts an attached file, ending in `</file>`, before it. */
const OPENING_PROMPT_PATTERN =
	/(?:^|<\/file>\s*)pi-handoff started this session on handoff (\d{8}-[0-9a-f]{8})\..*\s*$/;
/** The instruction for an agent that takes over a handoff. */
export const CONTINUE_INSTRUCTION =
	"Continue the work from it. If it waits for the user's answer or approval, ask for that first.";

/**
 * Returns the prompt that launches an agent on a handoff. The agent program stores it as a user prompt, so parsers
 * identify it with `parseOpenedHandoffId`.
 */
export function formatOpeningPrompt(handoffId: string, dossierFile: string): string {
	return `pi-handoff started this session on handoff ${handoffId}. Read all of its dossier, unless it is attached. ${CONTINUE_INSTRUCTION} The dossier: ${dossierFile}`;
}

/** Returns the handoff id if `text` is a prompt from `formatOpeningPrompt`. */
export function parseOpenedHandoffId(text: string): string | undefined {
	return OPENING_PROMPT_PATTERN.exec(text)?.[1];
}

/** Returns the notice that precedes one of the user's own handoffs when a model takes it over MCP. */
export function formatClaimNotice(handoffId: string): string {
	return `Handoff ${handoffId} is your user's own, and is now claimed. ${CONTINUE_INSTRUCTION}`;
}

/** Returns the handoff id if `text` contains a notice from `formatClaimNotice`. */
export function parseClaimedHandoffId(text: string): string | undefined {
	return /Handoff (\d{8}-[0-9a-f]{8}) is your user's own/.exec(text)?.[1];
}

/**
 * Returns the name of one of this package's MCP tools without the agent's server prefix, or undefined for other tools.
 */
export function parseOwnMcpToolName(tool: string): string | undefined {
	return /pi[-_]handoff_+(\w+)$/.exec(tool)?.[1];
}

/** Returns the action kind of an MCP tool. Tools of other servers are `other`. */
export function classifyMcpTool(tool: string): "lookup" | "handOff" | "other" {
	const name = parseOwnMcpToolName(tool) ?? "";
	return /^(search|read|list)$/.test(name) ? "lookup" : name.startsWith("save") ? "handOff" : "other";
}

/** Matches the start of the instructions of `/compact handoff:GOAL`, up to the goal. */
export const HANDOFF_PREFIX_PATTERN = /^\s*handoff\s*:/i;
