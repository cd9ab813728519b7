// The tasks that a handoff runs in the old session, from waiting for a tool boundary to storing the dossier.

import assert from "node:assert";
import { randomUUID } from "node:crypto";
import type { DossierDraft, ProjectState } from "../../dossier/build.ts";
import type { RenderedDossier } from "../../dossier/compose.ts";
import type { HandoffLoopDetector } from "../../handoff/loop-detector.ts";
import type { HandoffOptions } from "../../handoff/options.ts";
import type { HandoffEvent, StepTask } from "../../handoff/state-machine.ts";
import type { Notes } from "../../notes/request.ts";
import type { StoredDossier } from "../../queue/journal.ts";
import { importModule } from "../../utils/lazy-import.ts";
import type { AgentMessage } from "../hook-pipeline.ts";
import type { ContextUsageMonitor } from "../hooks/context-usage.ts";
import type { LastRequestTracker } from "../hooks/last-request.ts";
import { recordCurrentContext } from "../hooks/withheld-entries.ts";
import { cacheNotes } from "../notes/cache.ts";
import type { NotesService } from "../notes/service.ts";
import type { Session } from "../session.ts";
import { getCurrentTranscript } from "../transcript.ts";
import { confirmRecordOnly, listenForEscape, promptReadyOrWait } from "../ui/dialogs.ts";
import type { AgentLoop } from "./agent-loop.ts";
import type { HandoffAttempt, HandoffPlan } from "./attempt.ts";
import { getSessionSetup } from "./switch-session.ts";

const NO_PROGRESS_MESSAGE =
	"the previous handoffs made no progress, because each new session reread the same content. " +
	"Increase auto.percent to give the task more context";

interface StepDependencies extends HandoffPlan {
	readonly options: HandoffOptions;
	readonly session: Session;
	readonly contextUsage: ContextUsageMonitor;
	readonly lastRequest: LastRequestTracker;
	readonly notesService: NotesService;
	/** Set only for an automatic handoff. */
	readonly loopDetector: HandoffLoopDetector | undefined;
	readonly attempt: HandoffAttempt;
	readonly agentLoop: AgentLoop;
	/** Called if the user presses Esc during a side call or background request, which Pi does not abort itself. */
	readonly cancel: () => void;
}

/** Where the notes of the dossier come from. */
type NotesSource =
	| { readonly type: "none" }
	/** Cached notes were reused. Checking that they still fit has already produced the dossier. */
	| { readonly type: "cache"; readonly dossier: RenderedDossier; readonly draft: DossierDraft }
	/** This attempt requested the notes. They are cached if the user cancels the edit. */
	| { readonly type: "writer"; readonly notes: Notes };

/** Runs the state machine's step tasks for one attempt. */
export class HandoffSteps {
	readonly agentLoop: AgentLoop;
	readonly #dependencies: StepDependencies;
	readonly #signal: AbortSignal;
	#draftAtBoundary: DossierDraft | undefined;
	/** The context at the tool boundary, if other extensions' hooks may have changed it. */
	#sentMessages: AgentMessage[] | undefined;
	#notesSource: NotesSource = { type: "none" };
	/** For a save, the state of the project at the tool boundary. */
	#projectForSave: ProjectState | undefined;

	constructor(dependencies: StepDependencies) {
		this.#dependencies = dependencies;
		this.agentLoop = dependencies.agentLoop;
		this.#signal = dependencies.attempt.signal;
	}

	/** Runs `task` and returns its result as an event for the state machine. */
	async runTask(task: StepTask): Promise<HandoffEvent> {
		const { ui } = this.#dependencies.session.ctx;
		switch (task.type) {
			case "waitForToolBoundary":
				return this.#waitForToolBoundary();
			case "requestNotes":
				return this.#requestNotes(task.skipReadinessCheck);
			case "promptReadyOrWait":
				return this.#promptReadyOrWait(task.reason);
			case "offerRecord":
				return { type: "userChose", choice: (await confirmRecordOnly(ui, this.#signal)) ? "record" : "cancel" };
			case "compose":
				return this.#composeDossier(task.notes);
			case "edit":
				return this.#editDossier(task.dossier);
			case "shelve":
				return this.#shelveDossier(task.dossier);
		}
	}

	async #waitForToolBoundary(): Promise<HandoffEvent> {
		const { session, drafter, contextUsage, loopDetector } = this.#dependencies;
		await this.agentLoop.waitForToolBoundary();
		this.#signal.throwIfAborted();
		this.#sentMessages = await recordCurrentContext(session, this.#dependencies.lastRequest);
		this.#signal.throwIfAborted();
		if (loopDetector?.isStuck(getCurrentTranscript(session.ctx).turns)) throw new Error(NO_PROGRESS_MESSAGE);
		this.#projectForSave = undefined;
		if (!drafter.needsNotes) return { type: "toolBoundaryReached", isNearCompaction: false };
		this.#draftAtBoundary = await this.#createDraft();
		// Surfaces template errors now. A failure in the writing phase would offer a record-only dossier, which would fail
		// too.
		this.#draftAtBoundary.getQuestions();
		return { type: "toolBoundaryReached", isNearCompaction: contextUsage.isNearCompaction };
	}

	/**
	 * A handoff reads the project for each draft. A save reads it and captures its code only for the first one, because
	 * the user may move on to other work while the notes are written.
	 */
	async #createDraft(): Promise<DossierDraft> {
		const { drafter, savePlan } = this.#dependencies;
		const draftPromise = drafter.createDraft({ project: this.#projectForSave });
		if (savePlan && !this.#projectForSave) {
			const projectPromise = draftPromise.then(({ project }) => project);
			await savePlan.captureCode(projectPromise, this.#signal);
			this.#projectForSave = await projectPromise;
		}
		return draftPromise;
	}

	/** Returns cached or background notes if they are still usable, and otherwise requests new notes. */
	async #requestNotes(skipReadinessCheck: boolean): Promise<HandoffEvent> {
		const { drafter, notesService, loopDetector, agentLoop } = this.#dependencies;
		const signal = this.#signal;
		let draft = this.#draftAtBoundary ?? (await this.#createDraft());
		if (notesService.isWriting && (await this.#cancelOnEscape(notesService.waitForActiveRun(draft, signal))))
			draft = await this.#createDraft();
		signal.throwIfAborted();
		if (agentLoop.notesStale) return { type: "notesStale" };
		this.#notesSource = { type: "none" };
		return notesService.getNotes(draft, {
			writerModel: drafter.writerModel,
			conversation: { type: "session", sentMessages: this.#sentMessages, agentLoop },
			signal,
			skipReadinessCheck,
			isCurrent: (notes) => {
				// In an automatic handoff the agent kept working, and one long tool output would make the notes unusable.
				const dossier = draft.finishWithCachedNotes(notes, { truncateOutputs: loopDetector !== undefined });
				if (dossier) this.#notesSource = { type: "cache", dossier, draft };
				return dossier !== undefined;
			},
			isStale: () => agentLoop.notesStale,
			watchSideCall: (call) => this.#cancelOnEscape(call),
		});
	}

	async #promptReadyOrWait(reason: string): Promise<HandoffEvent> {
		const { session, savePlan } = this.#dependencies;
		const choice = await promptReadyOrWait(session.ctx.ui, reason, this.#signal);
		if (choice === "ready" && savePlan) {
			// What the model was waiting for may have changed the code while the dialog was open.
			this.#projectForSave = undefined;
			this.#draftAtBoundary = await this.#createDraft();
		}
		return { type: "userChose", choice };
	}

	/** Cancels the handoff if the user presses Esc before `task` settles. */
	#cancelOnEscape<Result>(task: Promise<Result>): Promise<Result> {
		const stopListening = listenForEscape(this.#dependencies.session.ctx.ui, this.#dependencies.cancel);
		this.#signal.addEventListener("abort", stopListening);
		return task.finally(stopListening);
	}

	async #composeDossier(notes: Notes | undefined): Promise<HandoffEvent> {
		const { session, drafter, options, savePlan } = this.#dependencies;
		if (this.#notesSource.type !== "cache") this.#notesSource = notes ? { type: "writer", notes } : { type: "none" };
		// Creates a new draft, because the session and files may have changed during the notes request.
		const source = this.#notesSource;
		const draft = source.type === "cache" ? source.draft : await this.#createDraft();
		const dossier = source.type === "cache" ? source.dossier : draft.finish(notes);
		const { attachments, warnings } = await drafter.readAttachments();
		const { sessionManager } = session.ctx;
		return this.#storeDossier({
			...dossier,
			id: randomUUID(),
			attachments,
			warnings: [...(dossier.warnings ?? []), ...warnings],
			automatic: options.automatic,
			pending: { edit: options.edit, model: options.model, shelf: savePlan && { ...options.shelf, id: savePlan.id } },
			parent: sessionManager.getSessionFile() ?? "",
			leaf: sessionManager.getLeafId() ?? "",
		});
	}

	#cancelEdit(): HandoffEvent {
		this.#signal.throwIfAborted();
		if (this.#notesSource.type === "writer" && this.#draftAtBoundary)
			cacheNotes(this.#dependencies.session, this.#draftAtBoundary, this.#notesSource.notes);
		return { type: "cancel" };
	}

	/** Opens the dossier in an editor. Its images are dropped if the user deletes any message that has images. */
	async #editDossier(dossier: StoredDossier): Promise<HandoffEvent> {
		const { prepareForEditor, storeDossierEdit } = await importModule(() => import("../dossier-edit.ts"));
		const { reviewDossier } = await importModule(() => import("../ui/dossier-editor.ts"));
		this.#signal.throwIfAborted();
		const editorText = prepareForEditor(dossier);
		const editedText = await reviewDossier(this.#dependencies.session, editorText);
		if (editedText === undefined) return this.#cancelEdit();
		this.#signal.throwIfAborted();
		const { record, summary } = storeDossierEdit(this.#dependencies.session, dossier, editorText, editedText);
		const isKept = ({ id }: { id: string }): boolean => record.words.some((message) => message.id === id);
		const keepsImages = dossier.carried.words.filter((message) => message.images).every(isKept);
		return this.#storeDossier({
			...dossier,
			...summary,
			pending: { ...dossier.pending, edit: false },
			text: editedText,
			carried: record,
			images: keepsImages ? dossier.images : [],
		});
	}

	#storeDossier(dossierWithoutSetup: Omit<StoredDossier, "setup">): HandoffEvent {
		const { session, attempt, drafter } = this.#dependencies;
		this.#signal.throwIfAborted();
		const dossier = { ...dossierWithoutSetup, setup: getSessionSetup(session, drafter.nextModel) };
		attempt.journal.append({ type: "dossier", dossier });
		attempt.hasDossier = true;
		return { type: "composed", dossier };
	}

	async #shelveDossier(dossier: StoredDossier): Promise<HandoffEvent> {
		const { session, savePlan, attempt, options } = this.#dependencies;
		assert(savePlan, "the shelve task requires a save plan");
		// The private files are read again after an edit, which may have added one of their newer values.
		const project = options.edit ? undefined : this.#projectForSave;
		session.notifyUser(await savePlan.saveDocument(session.ctx, dossier, this.#signal, project));
		// Withdraws the dossier from the journal, so that /sh-recover does not offer it.
		attempt.journal.append({ type: "dossier" });
		return { type: "shelved" };
	}
}
