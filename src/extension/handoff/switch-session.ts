// Switches Pi to a new session that starts with the dossier, and sends held prompts and resume messages to a session.

import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type {
	ExtensionAPI,
	ExtensionCommandContext,
	ExtensionContext,
	SessionManager,
} from "@earendil-works/pi-coding-agent";
import type { SessionSwitch } from "../../handoff/state-machine.ts";
import type { Journal, SessionSetup, StoredDossier } from "../../queue/journal.ts";
import { type HeldPrompt, selectDirectlyWritablePrompts } from "../../queue/prompt-queue.ts";
import { ENTRY, type OriginData } from "../../transcript/pi/entries.ts";
import { type TranscriptImage, toImageBlocks } from "../../transcript/types.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import type { InputOriginTracker } from "../hooks/input-origin.ts";
import type { Session } from "../session.ts";
import { forwardReports, getCustomSessionName, writeSwitchMetadata } from "../session-metadata.ts";
import { findSystemMessage } from "../transcript.ts";
import type { SessionServices } from "./attempt.ts";
import type { CommandContextProvider } from "./command-context.ts";
import { blockToolsUntilPrompt, describeLostGuards, findLostGuards } from "./lost-guards.ts";
import { createStateCopier, getToolSelection, restoreTools } from "./restore-state.ts";

/** Returns the model, thinking level, tools and custom name that the new session inherits. */
export function getSessionSetup({ ctx, pi }: Session, nextModel = ctx.model): SessionSetup {
	const model = nextModel && { provider: nextModel.provider, id: nextModel.id };
	return { model, thinkingLevel: pi.getThinkingLevel(), ...getToolSelection(pi), name: getCustomSessionName(ctx) };
}

/** Appends a user message, preceded by the entry that records its origin. */
function appendUserMessage(
	manager: SessionManager,
	text: string,
	origin: Pick<OriginData, "source" | "held" | "byHand">,
	images: readonly TranscriptImage[] = [],
): void {
	const timestamp = Date.now();
	manager.appendCustomEntry(ENTRY.origin, { version: 1, timestamp, ...origin } satisfies OriginData);
	manager.appendMessage({ role: "user", content: [{ type: "text", text }, ...toImageBlocks(images)], timestamp });
}

/**
 * Returns a function that writes the setup, the record and the dossier to the new session. Call it while the old
 * session is open. Pi creates the session file when the first user message is appended.
 */
function createSessionInitializer(
	{ ctx }: Session,
	dossier: StoredDossier,
	tokensBefore: number,
): (manager: SessionManager) => void {
	const { id, text, images, carried: record, setup, attachments } = dossier;
	// Providers read the system prompt and the tools from the first message, but Pi would append its system message after
	// the dossier.
	const systemMessage = findSystemMessage(ctx.sessionManager.getBranch());
	return (manager) => {
		const defaults = manager.buildSessionContext();
		const { model, thinkingLevel } = setup;
		if (model && (model.provider !== defaults.model?.provider || model.id !== defaults.model.modelId)) {
			manager.appendModelChange(model.provider, model.id);
		}
		if (thinkingLevel !== defaults.thinkingLevel) manager.appendThinkingLevelChange(thinkingLevel);
		writeSwitchMetadata(manager, dossier, tokensBefore);
		manager.appendCustomEntry(ENTRY.record, record);
		if (systemMessage) manager.appendMessage({ ...systemMessage, timestamp: Date.now() });
		appendUserMessage(manager, text, { source: "dossier", held: id }, images);
		if (!attachments) return;
		const content = [{ type: "text" as const, text: attachments.text }, ...toImageBlocks(attachments.images)];
		manager.appendCustomMessageEntry(ENTRY.attachments, content, false);
	};
}

/** Applies `setup` to a new session, which starts with the user's defaults. The defaults are not changed. */
async function restoreSessionSetup(session: Session, setup: SessionSetup): Promise<void> {
	const { ctx, pi } = session;
	const { model: expectedModel, thinkingLevel } = setup;
	if (expectedModel && (expectedModel.provider !== ctx.model?.provider || expectedModel.id !== ctx.model.id)) {
		const model = ctx.modelRegistry.find(expectedModel.provider, expectedModel.id);
		if (!model || !(await pi.setModel(model))) {
			session.notifyUser(
				`${expectedModel.provider}/${expectedModel.id} is not available, so this session uses ${ctx.model?.id}.`,
				"warning",
			);
		}
	}
	pi.setThinkingLevel(thinkingLevel as Parameters<ExtensionAPI["setThinkingLevel"]>[0]);
	restoreTools(session, setup);
}

type WithSessionCallback = (ctx: ExtensionCommandContext) => Promise<void>;

const getContextTokens = (ctx: ExtensionContext): number => ctx.getContextUsage()?.tokens ?? 0;

/** Switches Pi to another session and transfers the controller to that session's extension instance. */
export class SessionSwitcher {
	readonly #commandContext: CommandContextProvider;
	readonly #getServices: () => SessionServices;
	/** A switch is `requested` until Pi emits `session_before_switch` for it, and `announced` from then on. */
	#status: "idle" | "requested" | "announced" = "idle";

	/** `getServices` returns the services of the current session. */
	constructor(commandContext: CommandContextProvider, getServices: () => SessionServices) {
		this.#commandContext = commandContext;
		this.#getServices = getServices;
	}

	/** True during a switch, when a `session_shutdown` does not mean that the handoff was aborted. */
	get isSwitching(): boolean {
		return this.#status !== "idle";
	}

	/** Returns true, once for each switch, if this class caused the current `session_before_switch` event. */
	claimSwitchEvent(): boolean {
		if (this.#status !== "requested") return false;
		this.#status = "announced";
		return true;
	}

	async reopenSession(sessionFile: string): Promise<void> {
		await this.#transferController((withSession) =>
			this.#commandContext.ctx.switchSession(sessionFile, { withSession }),
		);
	}

	/**
	 * Opens a new session with the dossier and the state of other extensions. Held prompts that need no processing are
	 * written directly, and `onStored` is called for each. `getHeldPrompts` is called as late as possible, because
	 * prompts keep arriving while Pi loads its extensions. If the session cannot be written, reopens the old one and
	 * throws.
	 */
	async switchToNewSession(
		storedDossier: StoredDossier,
		journal: Journal,
		getHeldPrompts: () => readonly HeldPrompt[],
		onStored: (prompt: HeldPrompt) => void,
	): Promise<SessionSwitch> {
		const oldSession = this.#getServices().session;
		const oldFile = oldSession.ctx.sessionManager.getSessionFile();
		const oldId = oldSession.ctx.sessionManager.getSessionId();
		const isLeavingParent = oldFile === storedDossier.parent;
		const tokensBefore = isLeavingParent ? getContextTokens(oldSession.ctx) : 0;
		// The user may have disabled tools since the dossier was written.
		const dossier = isLeavingParent
			? { ...storedDossier, setup: { ...storedDossier.setup, ...getToolSelection(oldSession.pi) } }
			: storedDossier;
		// A prompt that is written to the session passes no hook.
		const hasPromptHooks = oldSession.hooks.hasOtherHooks("input");
		const initializeSession = createSessionInitializer(oldSession, dossier, tokensBefore);
		const copyState = createStateCopier(oldSession.pi, oldSession.ctx, dossier.parent);
		const lostGuards = findLostGuards(oldSession);
		const warnings = [...(dossier.warnings ?? []), ...(lostGuards ? [describeLostGuards(lostGuards)] : [])];
		const queuedMessages = isLeavingParent ? oldSession.hooks.nextTurnMessages : [];
		const previousActiveTools = oldSession.pi.getActiveTools();
		let setupFailure: { error: unknown; partialFile: string | undefined } | undefined;
		await this.#transferController((withSession) =>
			this.#commandContext.ctx.newSession({
				parentSession: dossier.parent,
				withSession,
				// An error thrown from `setup` would terminate Pi in terminal mode.
				setup: async (manager) => {
					let isInitialized = false;
					try {
						journal.append({ type: "session", file: manager.getSessionFile() ?? "" });
						warnings.push(...copyState(manager));
						initializeSession(manager);
						isInitialized = true;
						for (const prompt of hasPromptHooks ? [] : selectDirectlyWritablePrompts(getHeldPrompts())) {
							appendUserMessage(manager, prompt.text, {
								source: prompt.source,
								held: prompt.id,
								byHand: prompt.byHand,
							});
							onStored(prompt);
						}
					} catch (error) {
						// After the dossier is stored, an error is harmless: the remaining prompts are delivered normally.
						if (!isInitialized) setupFailure = { error, partialFile: manager.getSessionFile() };
					}
				},
			}),
		);
		if (setupFailure) {
			const { error, partialFile } = setupFailure;
			try {
				if (oldFile) await this.reopenSession(oldFile);
			} finally {
				// It is the newest session file, so `pi --continue` would open it.
				if (partialFile) rmSync(partialFile, { force: true, recursive: true });
			}
			throw new Error(`the new session could not be saved: ${getErrorMessage(error)}`, { cause: error });
		}
		const { session: newSession, inputOrigins } = this.#getServices();
		// An extension that queues a message when it starts has done so again.
		const isQueued = (message: unknown): boolean =>
			newSession.hooks.nextTurnMessages.some((other) => isDeepStrictEqual(other, message));
		for (const message of queuedMessages.filter((other) => !isQueued(other)))
			newSession.pi.sendMessage(message, { deliverAs: "nextTurn" });
		if (lostGuards?.wasUsed) blockToolsUntilPrompt(newSession, lostGuards, () => inputOrigins.outgoing !== undefined);
		// A recovered dossier may predate a mode that was just restored and has disabled some tools.
		const disabledTools = isLeavingParent
			? []
			: previousActiveTools.filter((name) => !newSession.pi.getActiveTools().includes(name));
		await restoreSessionSetup(newSession, {
			...dossier.setup,
			tools: dossier.setup.tools.filter((name) => !disabledTools.includes(name)),
		});
		if (warnings.length > 0) newSession.notifyUser(warnings.join("\n"), "warning");
		const newId = newSession.ctx.sessionManager.getSessionId();
		if (isLeavingParent)
			await newSession.runAndReportErrors(async () => forwardReports(newSession.dataDirectory, oldId, newId));
		return { dossier, tokensBefore, tokensAfter: getContextTokens(newSession.ctx) };
	}

	/** Runs `changeSession`. Throws if the switch is vetoed or the new session does not adopt the controller. */
	async #transferController(
		changeSession: (withSession: WithSessionCallback) => Promise<{ cancelled: boolean }>,
	): Promise<void> {
		const oldServices = this.#getServices();
		this.#status = "requested";
		oldServices.setTransferPending(true);
		try {
			const { cancelled } = await changeSession((ctx) => this.#commandContext.acquire(ctx));
			if (cancelled) throw new Error("another extension vetoed the session switch");
			if (this.#getServices() === oldServices) throw new Error("Pi did not load this extension in the new session");
		} finally {
			this.#status = "idle";
			oldServices.setTransferPending(false);
		}
	}
}

const POLL_INTERVAL_MS = 4;
/** How long a sent prompt may be neither stored nor in flight before its delivery fails. */
const DELIVERY_TIMEOUT_MS = 5000;

function triggerAgentTurn(pi: ExtensionAPI, content: string): void {
	pi.sendMessage({ customType: ENTRY.resume, content, display: false }, { triggerTurn: true });
}

/** Starts the agent on the dossier in the new session. */
export function startWork(pi: ExtensionAPI): void {
	triggerAgentTurn(
		pi,
		"Do the task that the dossier above hands over: its goal if it has one, and otherwise the work in progress. Ask the user before anything that needs approval.",
	);
}

/** Restarts the agent in the old session after a handoff interrupted it. */
export function resumeWork(pi: ExtensionAPI): void {
	triggerAgentTurn(pi, "Go on with the work where it stopped.");
}

function isPromptStored(ctx: ExtensionContext, { lastDelivered }: InputOriginTracker, { id }: HeldPrompt): boolean {
	if (lastDelivered?.promptId !== id) return false;
	return (
		ctx.sessionManager
			.getEntries()
			.findLast((entry) => entry.type === "message" && entry.message === lastDelivered.message) !== undefined
	);
}

/**
 * Sends `prompt` and resolves when it is stored in the session, or consumed by another extension's hook. Polls, because
 * Pi emits no event when a message is stored or refused. Rejects after `DELIVERY_TIMEOUT_MS` or when `signal` is
 * aborted.
 */
export async function sendHeldPrompt(
	{ ctx }: Session,
	inputOrigins: InputOriginTracker,
	prompt: HeldPrompt,
	signal: AbortSignal,
): Promise<"stored" | "consumed"> {
	signal.throwIfAborted();
	const isSteering = !ctx.isIdle();
	inputOrigins.sendPrompt(prompt);
	try {
		for (let missingMs = 0; !isPromptStored(ctx, inputOrigins, prompt);) {
			const status = inputOrigins.outgoing?.status;
			if (status === "consumed") return status;
			const isInFlight = status === "filtering" || ctx.hasPendingMessages() || (!isSteering && !ctx.isIdle());
			missingMs = isInFlight ? 0 : missingMs + POLL_INTERVAL_MS;
			if (missingMs > DELIVERY_TIMEOUT_MS)
				throw new Error("a held prompt did not reach the session, because Pi refused it");
			await sleep(POLL_INTERVAL_MS, undefined, { signal });
		}
		return "stored";
	} finally {
		inputOrigins.outgoing = undefined;
	}
}
