// Restores other extensions' state and the tool selection after a session switch. Pi restarts every extension, and they
// rebuild their state from the session's entries, so the new session gets copies of those entries.

import type { ExtensionAPI, ExtensionContext, SessionManager } from "@earendil-works/pi-coding-agent";
import type { SessionSetup } from "../../queue/journal.ts";
import { getBranchEntries } from "../../transcript/pi/annotations.ts";
import { ENTRY, type SessionEntry, TOOL_NAME, type ToolResultMessage } from "../../transcript/pi/entries.ts";
import { readPiSession } from "../../transcript/pi/files.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import type { Session } from "../session.ts";

/** Data that another extension stored: in a custom entry, or in the details of a custom message or tool result. */
type ExtensionState = { readonly name: string; readonly data: unknown; readonly isOnBranch: boolean } & (
	| { readonly kind: "entry" | "message" }
	| { readonly kind: "result"; readonly message: ToolResultMessage }
);

/** Each copied message needs a context edit, which takes Pi time proportional to the session's length. */
const MAX_COPIED_MESSAGES = 2000;
/** The limit on the total JSON length of the copied message details. */
const MAX_COPIED_CHARACTERS = 20_000_000;
const OWN_ENTRY_TYPES: readonly string[] = Object.values(ENTRY);

/** Returns the data that another extension stored in `entry`, if any. Messages count only on the current branch. */
function extractExtensionState(
	entry: SessionEntry,
	isOnBranch: boolean,
	isBuiltinTool: (toolName: string) => boolean,
): ExtensionState | undefined {
	if (entry.type === "custom" || entry.type === "custom_message") {
		const name = entry.customType;
		if (OWN_ENTRY_TYPES.includes(name)) return undefined;
		if (entry.type === "custom") return { kind: "entry", name, data: entry.data, isOnBranch };
		return isOnBranch && entry.details != null ? { kind: "message", name, data: entry.details, isOnBranch } : undefined;
	}
	if (!isOnBranch || entry.type !== "message" || entry.message.role !== "toolResult") return undefined;
	const { message } = entry;
	const { toolName: name, details: data } = message;
	const holdsState = data != null && JSON.stringify(data) !== "{}" && name !== TOOL_NAME && !isBuiltinTool(name);
	return holdsState ? { kind: "result", name, data, isOnBranch, message } : undefined;
}

/**
 * Returns everything that other extensions stored, oldest first. Some store deltas, so a newer state does not replace
 * an older one. Over the limits, the oldest messages are dropped, but never the newest for a name. `truncatedNames`
 * lists the names that lost messages.
 */
function collectExtensionStates(
	entries: readonly SessionEntry[],
	leafId: string | null,
	isBuiltinTool: (toolName: string) => boolean,
): { states: ExtensionState[]; truncatedNames: string[] } {
	const branch = new Set(getBranchEntries(entries, leafId));
	const allStates = entries.flatMap((entry) => extractExtensionState(entry, branch.has(entry), isBuiltinTool) ?? []);
	const [keptNames, truncatedNames] = [new Set<string>(), new Set<string>()];
	let [messageCount, characterCount] = [0, 0];
	const newestFirst = allStates.reverse().filter(({ kind, name, data }) => {
		if (kind === "entry") return true;
		characterCount += JSON.stringify(data).length;
		const isKept =
			!keptNames.has(name) || (messageCount < MAX_COPIED_MESSAGES && characterCount <= MAX_COPIED_CHARACTERS);
		messageCount++;
		(isKept ? keptNames : truncatedNames).add(name);
		return isKept;
	});
	return { states: newestFirst.reverse(), truncatedNames: [...truncatedNames] };
}

/** Appends a copy of `state` and returns its entry id. */
function appendState(manager: SessionManager, state: ExtensionState): string {
	if (state.kind === "entry") return manager.appendCustomEntry(state.name, state.data);
	if (state.kind !== "result") return manager.appendCustomMessageEntry(state.name, "", false, state.data);
	// Omits the content, and the usage, which would be counted twice.
	const { role, toolCallId, toolName, details, isError, timestamp } = state.message;
	return manager.appendMessage({ role, toolCallId, toolName, content: [], details, isError, timestamp });
}

function copyStates(manager: SessionManager, states: readonly ExtensionState[]): void {
	for (const state of states) {
		const leafId = manager.getLeafId();
		const entryId = appendState(manager, state);
		// Keeps off-branch entries off the branch: some extensions read the whole file, and others only the branch.
		if (!state.isOnBranch && leafId) manager.branch(leafId);
		// Hides the copied message from the model and from the record. Only its extension needs it.
		if (state.kind !== "entry") manager.appendContextEdit(entryId, null);
	}
}

/**
 * Returns a function that copies extension state from `parentFile` to a new session and returns warnings about anything
 * not copied. Call it while the old session is open. The state is read when the returned function runs, because
 * extensions also store state on shutdown.
 */
export function createStateCopier(
	pi: ExtensionAPI,
	{ sessionManager: oldManager }: ExtensionContext,
	parentFile: string,
): (manager: SessionManager) => string[] {
	const builtinTools = new Set(
		pi.getAllTools().flatMap((tool) => (tool.sourceInfo.source === "builtin" ? tool.name : [])),
	);
	const readStates = (): ReturnType<typeof collectExtensionStates> => {
		const isCurrent = oldManager.getSessionFile() === parentFile;
		const entries = isCurrent ? oldManager.getEntries() : readPiSession(parentFile).entries;
		const leafId = isCurrent ? oldManager.getLeafId() : (entries.at(-1)?.id ?? null);
		return collectExtensionStates(entries, leafId, (toolName) => builtinTools.has(toolName));
	};
	return (manager) => {
		let collected: ReturnType<typeof readStates>;
		try {
			collected = readStates();
		} catch (error) {
			return [`The state of other extensions was not carried over, so their modes are off: ${getErrorMessage(error)}`];
		}
		copyStates(manager, collected.states);
		const names = collected.truncatedNames.join(", ");
		return names ? [`The older results of ${names} were not carried over, since there were too many.`] : [];
	};
}

type ToolSelection = Pick<SessionSetup, "tools" | "toolsOff">;

const POLL_INTERVAL_MS = 100;
/** After this many polls, pending tools are checked only on agent events. */
const MAX_POLLS = 1200;

/** For each session, maps the tools that are not registered yet to whether they should be active. */
const pendingToolsBySession = new WeakMap<ExtensionAPI, Map<string, boolean>>();

/** Returns the active and the disabled tools. Includes pending tools, so that a second handoff does not lose them. */
export function getToolSelection(pi: ExtensionAPI): ToolSelection {
	const activeTools = pi.getActiveTools();
	const inactiveTools = pi
		.getAllTools()
		.filter(({ name, exposure }) => exposure === "direct" && !activeTools.includes(name));
	const getPendingTools = (shouldBeActive: boolean): string[] =>
		[...(pendingToolsBySession.get(pi) ?? [])].flatMap(([name, isActive]) => (isActive === shouldBeActive ? name : []));
	return {
		tools: [...activeTools, ...getPendingTools(true)],
		toolsOff: [...inactiveTools.map(({ name }) => name), ...getPendingTools(false)],
	};
}

/**
 * Restores the tool selection in a new session. A session switch restarts the MCP servers, so their tools register
 * late. Pi ignores unregistered tools in `setActiveTools` and emits no event on registration, so this polls for them.
 */
export function restoreTools(session: Session, { tools, toolsOff = [] }: ToolSelection): void {
	const { pi } = session;
	const getRegisteredTools = (): Set<string> => new Set(pi.getAllTools().map(({ name }) => name));
	pi.setActiveTools([...tools]);
	const initialTools = getRegisteredTools();
	const lateTools = [...tools, ...toolsOff].filter((name) => !initialTools.has(name));
	if (lateTools.length === 0) return;
	const pendingTools = new Map(lateTools.map((name) => [name, tools.includes(name)]));
	pendingToolsBySession.set(pi, pendingTools);

	const restoredTools = pi.getActiveTools();
	const restorePendingTools = (): void => {
		if (!session.isOpen || pendingTools.size === 0) return;
		const [registeredTools, activeTools] = [getRegisteredTools(), new Set(pi.getActiveTools())];
		const newlyRegistered = [...pendingTools].filter(([name]) => registeredTools.has(name));
		// If something has restricted the tools since, such as a plan mode, no more tools are activated.
		const wasRestricted = restoredTools.some((name) => !activeTools.has(name));
		for (const [name, shouldBeActive] of newlyRegistered) {
			if (!shouldBeActive) activeTools.delete(name);
			else if (!wasRestricted) activeTools.add(name);
			pendingTools.delete(name);
		}
		if (newlyRegistered.length > 0) pi.setActiveTools([...activeTools]);
	};
	const pollTools = (remainingPolls: number): void => {
		restorePendingTools();
		if (remainingPolls > 0 && session.isOpen && pendingTools.size > 0)
			setTimeout(pollTools, POLL_INTERVAL_MS, remainingPolls - 1).unref();
	};
	pollTools(MAX_POLLS);
	pi.on("before_agent_start", restorePendingTools);
	pi.on("turn_start", restorePendingTools);
	pi.on("tool_call", ({ toolName }) => {
		restorePendingTools();
		const isDisabled =
			lateTools.includes(toolName) && toolsOff.includes(toolName) && !pi.getActiveTools().includes(toolName);
		return isDisabled ? { block: true, reason: `${toolName} is switched off.` } : undefined;
	});
	const unsubscribe = pi.on("agent_start", () => {
		unsubscribe();
		restorePendingTools();
		const missingTools = tools.filter((name) => pendingTools.has(name));
		if (missingTools.length > 0)
			session.notifyUser(
				`These tools are not registered yet, and will be restored when their server starts: ${missingTools.join(", ")}.`,
				"warning",
			);
	});
}
