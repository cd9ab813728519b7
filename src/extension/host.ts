// Wires the extension together for one session: creates the services, subscribes to Pi's events and loads features on
// demand.

import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import type {
	ExtensionAPI,
	ExtensionCommandContext,
	ExtensionContext,
	InputEvent,
	InputEventResult,
	SessionBeforeCompactEvent,
	SessionBeforeCompactResult,
} from "@earendil-works/pi-coding-agent";
import PQueue from "p-queue";
import type { BackgroundOutcome, BackgroundPurpose } from "../handoff/auto-trigger.ts";
import type { HandoffOptions } from "../handoff/options.ts";
import { HANDOFF_PREFIX_PATTERN } from "../transcript/markers.ts";
import { ENTRY } from "../transcript/pi/entries.ts";
import { importModule } from "../utils/lazy-import.ts";
import { getDeletionsDirectory } from "../utils/paths.ts";
import type { SessionServices } from "./handoff/attempt.ts";
import type { HandoffController } from "./handoff/controller.ts";
import { type CompactionDecision, getUserInputSource } from "./hook-pipeline.ts";
import { wasHandedOff, watchChain } from "./hooks/chain-events.ts";
import {
	AbandonedRequestFilter,
	createOpeningMessageMerger,
	registerSummaryAppendix,
} from "./hooks/context-rewrite.ts";
import { ContextUsageMonitor } from "./hooks/context-usage.ts";
import { InputOriginTracker } from "./hooks/input-origin.ts";
import { LastRequestTracker } from "./hooks/last-request.ts";
import { watchOmittedNotes } from "./hooks/omitted-notes.ts";
import { trackTerminatingCalls, trackUserAnswers } from "./hooks/tool-results.ts";
import type { NotesService } from "./notes/service.ts";
import { registerPreloading } from "./preload.ts";
import { CONFIRM_QUOTE_KEY, InternalCommands, Session, SessionSettings } from "./session.ts";
import { CardRenderers } from "./ui/cards.ts";

/**
 * Pi creates a new extension instance for each session. During a session switch, the controller is passed to the next
 * instance under this key of `globalThis`.
 */
const CONTROLLER_TRANSFER_KEY: unique symbol = Symbol.for("pi-blitz-handoff.driver");
const globalState = globalThis as { [CONTROLLER_TRANSFER_KEY]?: HandoffController };

/** Lets Pi render its first screen before the start-up notices are computed. */
const STARTUP_NOTICE_DELAY_MS = 30;

/** One instance of the extension, which belongs to one session. */
export class Host implements SessionServices {
	readonly session: Session;
	readonly settings: SessionSettings;
	readonly internalCommands: InternalCommands;
	readonly inputOrigins: InputOriginTracker;
	readonly contextUsage: ContextUsageMonitor;
	readonly abandonedRequests: AbandonedRequestFilter;
	readonly lastRequest: LastRequestTracker;
	readonly cards: CardRenderers;
	/** Undefined until it is first needed in this chain of sessions. */
	controller: HandoffController | undefined;
	/** Undefined until it is first needed in this session. */
	notesService: NotesService | undefined;
	readonly #commandQueue = new PQueue({ concurrency: 1 });
	/** The modification time of the deletions directory when the session last adopted its chain's deletions. */
	#deletionsSignature: number | undefined;

	constructor(pi: ExtensionAPI) {
		const mergeOpeningMessages = createOpeningMessageMerger(pi);
		this.session = new Session(pi, {
			input: (event, runHooks) => this.#interceptInput(event, runHooks),
			context: async (messages, runHooks) =>
				mergeOpeningMessages(await this.lastRequest.interceptContext(messages, runHooks)),
			payload: (payload, runHooks) => this.lastRequest.interceptPayload(payload, runHooks),
			compaction: (event, runHooks) => this.#interceptCompaction(event, runHooks),
		});
		this.settings = new SessionSettings(this.session);
		this.internalCommands = new InternalCommands(pi);
		this.inputOrigins = new InputOriginTracker(pi);
		const isRequestingNotes = (): boolean => this.controller?.isRequestingNotes ?? false;
		// Must subscribe before the context usage monitor, which acts on the reply that the tracker stores.
		this.lastRequest = new LastRequestTracker(this.session, isRequestingNotes);
		this.contextUsage = new ContextUsageMonitor(this.session, this.settings, {
			getController: () => this.controller,
			startHandoff: () => this.enqueueCommand(() => this.startHandoff({ automatic: true })),
			wasHandedOff: () => wasHandedOff(this.session),
			isFallingBehind: () => this.notesService?.isFallingBehind ?? false,
			writeBackgroundNotes: (purpose, onRequestSent) => this.#writeBackgroundNotes(purpose, onRequestSent),
		});
		this.abandonedRequests = new AbandonedRequestFilter(pi, isRequestingNotes);
		trackTerminatingCalls(pi);
		trackUserAnswers(pi);
		registerSummaryAppendix(this.session);
		this.controller = globalState[CONTROLLER_TRANSFER_KEY];
		globalState[CONTROLLER_TRANSFER_KEY] = undefined;
		pi.on("session_start", (_, ctx) => this.#onSessionStart(ctx));
		this.cards = new CardRenderers(this.session, isRequestingNotes);
		pi.registerShortcut(CONFIRM_QUOTE_KEY, {
			description: "Confirm a rule or permission that the last handoff dropped",
			handler: () => this.session.runAndReportErrors(() => this.#confirmDroppedQuote()),
		});
		watchChain(this.session, () => this.controller?.isBusy ?? false);
		pi.on("input", (event) => this.session.hooks.onInputEvent(event));
		pi.on("agent_start", () => this.settings.refresh());
		pi.on("agent_start", () => {
			// The request for notes consumes them too, but only the writer then sees them.
			if (!isRequestingNotes()) this.session.hooks.nextTurnMessages = [];
		});
		watchOmittedNotes(this.session);
		pi.on("agent_settled", () => this.#recordWithheldEntries());
		pi.on("session_before_compact", () => this.#recordWithheldEntries());
		pi.on("session_shutdown", () => this.#recordWithheldEntries());
		pi.on("session_before_compact", (event) => this.#onCompact(event));
		pi.on("session_shutdown", () => {
			this.controller?.onShutdown();
			this.session.isOpen = false;
		});
		registerPreloading(this, () => this.controller !== undefined);
		this.controller?.attachSession(this);
	}

	setTransferPending(isPending: boolean): void {
		globalState[CONTROLLER_TRANSFER_KEY] = isPending ? this.controller : undefined;
	}

	async loadController(): Promise<HandoffController> {
		const { HandoffController } = await importModule(() => import("./handoff/controller.ts"));
		this.controller ??= new HandoffController(this);
		return this.controller;
	}

	/** See `HandoffController.start`. Call it inside `enqueueCommand`. */
	async startHandoff(options: HandoffOptions, commandCtx?: ExtensionCommandContext): Promise<{ shelfId?: string }> {
		return (await this.loadController()).start(options, commandCtx);
	}

	/**
	 * Runs `task` after all earlier tasks, which serializes the starts and cancellations of handoffs. Input also waits
	 * for the queue, so that a prompt typed right after /sh is held.
	 */
	enqueueCommand<Result>(task: () => Promise<Result>): Promise<Result> {
		return this.#commandQueue.add(task);
	}

	/** Throws if a handoff is running. */
	assertNoHandoff(): void {
		this.controller?.assertNotBusy();
	}

	async #confirmDroppedQuote(): Promise<void> {
		this.assertNoHandoff();
		await (await importModule(() => import("./confirm-quote.ts"))).confirmDroppedQuote(this.session);
	}

	/** Writes notes in the background. This also loads the modules that will use them. */
	async #writeBackgroundNotes(purpose: BackgroundPurpose, onRequestSent?: () => void): Promise<BackgroundOutcome> {
		// Read before any await: the agent's next request is not in the provider's cache until it is answered.
		const request = this.lastRequest.getRequest(this.session.ctx);
		if (!request) return "skipped";
		try {
			await this.#recordWithheldEntries();
			if (purpose === "compaction") {
				const { prepareCompactionNotes } = await importModule(() => import("./compaction/automatic.ts"));
				return await prepareCompactionNotes(this, request, onRequestSent);
			}
			return await (await this.loadController()).prepareNotes(request, purpose, onRequestSent);
		} catch {
			return "failed";
		}
	}

	/**
	 * Holds a prompt before any extension sees it. It passes all `input` hooks when it is delivered, as if typed then.
	 */
	async #interceptInput(
		event: InputEvent,
		runHooks: (event: InputEvent) => Promise<InputEventResult>,
	): Promise<InputEventResult> {
		const { inputOrigins, session } = this;
		const heldPrompt = inputOrigins.claimOutgoingPrompt(event);
		if (heldPrompt) {
			const source = heldPrompt.source === "typed" ? getUserInputSource(session.ctx) : "extension";
			const result = await runHooks({ ...event, source });
			inputOrigins.trackHeldPrompt(heldPrompt, event, result);
			return result;
		}
		const typedText = inputOrigins.extractTypedText(event);
		const holdPrompt = (): boolean => this.controller?.holdPrompt(event, session, typedText) ?? false;
		// Queued behind earlier commands only: a later /sh-cancel must find the prompt already held.
		const isHeld = this.#commandQueue.pending > 0 ? await this.#commandQueue.add(holdPrompt) : holdPrompt();
		if (isHeld) return { action: "handled" };
		const result = await runHooks(event);
		// A handoff may have started while a slow hook ran.
		if (result.action === "handled" || holdPrompt()) return { action: "handled" };
		let isDossier = false;
		await session.runAndReportErrors(async () => {
			await this.#adoptChainDeletions();
			isDossier =
				event.text.includes("pi-handoff started this session") &&
				(await importModule(() => import("./takeover.ts"))).adoptHandoff(session, event.text);
		});
		inputOrigins.trackInput(event, result, typedText, isDossier ? "dossier" : undefined);
		return result;
	}

	async #adoptChainDeletions(): Promise<void> {
		const signature = statSync(getDeletionsDirectory(this.session.dataDirectory), { throwIfNoEntry: false })?.mtimeMs;
		if (signature === this.#deletionsSignature || !this.session.isOpen) return;
		this.#deletionsSignature = signature;
		(await importModule(() => import("./redaction.ts"))).adoptChainDeletions(this.session);
	}

	/** A handoff records them itself, at its tool boundary. */
	async #recordWithheldEntries(): Promise<void> {
		if (this.controller?.isBusy || !this.lastRequest.hasHookEffects) return;
		const { recordLastRequest } = await importModule(() => import("./hooks/withheld-entries.ts"));
		if (this.session.isOpen) recordLastRequest(this.session, this.lastRequest);
	}

	async #onCompact(event: SessionBeforeCompactEvent): Promise<SessionBeforeCompactResult | undefined> {
		if (this.controller?.isBusy && this.controller.phase !== "delivering")
			return this.controller.vetoIfBusy(event.reason === "manual" ? "/compact" : undefined);
		if (!HANDOFF_PREFIX_PATTERN.test(event.customInstructions ?? "")) return undefined;
		const { compactInPlace } = await importModule(() => import("./compaction/manual.ts"));
		return compactInPlace(this, event);
	}

	/** Supplies the dossier for an automatic compaction, unless a hook has supplied a summary or cancelled it. */
	async #interceptCompaction(
		event: SessionBeforeCompactEvent,
		runHooks: () => Promise<CompactionDecision>,
	): Promise<SessionBeforeCompactResult | undefined> {
		const { result, otherExtensionPath } = await runHooks();
		await this.settings.refresh();
		const isHandled = Boolean(result?.cancel || result?.compaction);
		if (event.reason === "manual" || this.settings.current.compaction === "pi" || (isHandled && !otherExtensionPath))
			return result;
		await this.session.runAndReportErrors(async () => {
			const { recordCompactingExtension } = await importModule(() => import("./compaction/other-extension.ts"));
			recordCompactingExtension(this.session, isHandled ? otherExtensionPath : undefined);
		});
		if (isHandled) return result;
		// An error here would fail Pi's compaction, and not fall back to its summary.
		const module = await importModule(() => import("./compaction/automatic.ts")).catch(() => undefined);
		return module?.compactAutomatically(this, event).catch(() => undefined);
	}

	#onSessionStart(ctx: ExtensionContext): void {
		this.session.open(ctx);
		const entries = ctx.sessionManager.getEntries();
		this.contextUsage.initialize(entries);
		this.abandonedRequests.initialize(entries);
		if (!entries.some(({ type }) => type === "message")) this.#recordStartingCommit();
		const isSuccessor = this.controller !== undefined;
		if (existsSync(this.session.dataDirectory))
			setTimeout(() => this.#showStartupNotices(isSuccessor), STARTUP_NOTICE_DELAY_MS).unref();
	}

	/** Stores the git baseline in the session when the agent first starts. */
	#recordStartingCommit(): void {
		const { pi } = this.session;
		const unsubscribe = pi.on("agent_start", async (_, { cwd }) => {
			unsubscribe();
			const { readGitBaseline } = await importModule(() => import("../git/baseline.ts"));
			const baseline = await readGitBaseline(cwd).catch(() => undefined);
			if (baseline) pi.appendEntry(ENTRY.start, { version: 1, ...baseline });
		});
	}

	/**
	 * Announces interrupted handoffs and starts the shelf notifications. After a session switch (`isSuccessor`), the
	 * handoff report is the only notice, but the team shelf is still watched.
	 */
	async #showStartupNotices(isSuccessor: boolean): Promise<void> {
		const { session, settings } = this;
		await settings.refresh();
		await session.runAndReportErrors(async () => {
			if (!session.isOpen || !hasJournals(session.dataDirectory)) return;
			const notices = await importModule(() => import("./ui/recovery-notice.ts"));
			if (isSuccessor) notices.showUndeliveredPrompts(session);
			else notices.announceInterruptedHandoffs(session);
		});
		const hasTeamRemote = Object.values(settings.current.projects).some(({ teamRemote }) => teamRemote);
		await session.runAndReportErrors(async () => {
			if (!session.isOpen || !(hasTeamRemote || existsSync(join(session.dataDirectory, "shelf")))) return;
			await (await importModule(() => import("./shelf/notifications.ts"))).startShelfNotifications(
				session,
				isSuccessor,
			);
		});
	}
}

/** Returns true if any project has a journal. Most starts have none and can skip loading the recovery code. */
function hasJournals(dataDirectory: string): boolean {
	const journalDirectory = join(dataDirectory, "journal");
	return (
		existsSync(journalDirectory) &&
		readdirSync(journalDirectory, { recursive: true, encoding: "utf8" }).some((name) => name.endsWith(".jsonl"))
	);
}
