// Resolves the template and writer model for a handoff, and drafts its dossier from the current session.

import type { Api, Model } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { MAX_CONTEXT } from "../../dossier/budget.ts";
import { createDossierDraft, type DossierDraft, type DraftOptions } from "../../dossier/build.ts";
import type { Goal } from "../../dossier/dossier.ts";
import type { HandoffOptions } from "../../handoff/options.ts";
import type { Attachments } from "../../queue/journal.ts";
import type { Settings } from "../../settings/settings.ts";
import { compileTemplate, type Template } from "../../templates/compiler.ts";
import { chooseTemplate, readTemplate } from "../../templates/loader.ts";
import { importModule } from "../../utils/lazy-import.ts";
import { findModel, findWriterModel, type Session } from "../session.ts";
import { getCurrentTranscript } from "../transcript.ts";

const MAX_GOAL_LENGTH = 20_000;

/**
 * Passes a goal that the user typed through other extensions' `input` hooks, because it is the new session's first
 * prompt. Text that a hook only adds is not the user's, and is dropped. Throws if a hook blocks the goal.
 */
export async function filterGoal({ hooks }: Session, goal: Goal | undefined): Promise<Goal | undefined> {
	if (goal?.by !== "user") return goal;
	const result = await hooks.runInputHooks(goal.text);
	if (result.action === "handled")
		throw new Error("Another extension's input hook consumed the goal, so nothing was handed off.");
	return result.action === "transform" && !result.text.includes(goal.text) ? { ...goal, text: result.text } : goal;
}

/** Returns the context window in tokens. A virtual model may declare none, and has that of the model that replied. */
export function getContextWindow(ctx: ExtensionContext): number | undefined {
	return ctx.model?.contextWindow || ctx.getContextUsage()?.contextWindow;
}

/** Creates dossier drafts for one handoff, with the template and model that its options and the settings select. */
export class DossierDrafter {
	/** False with `--now`, or if the template has no note sections. */
	readonly needsNotes: boolean;
	/** The model from the `writerModel` setting. If undefined, the session's model writes the notes. */
	readonly writerModel: Model<Api> | undefined;
	/** The model of the new session, if the user chose one. */
	readonly nextModel: Model<Api> | undefined;
	readonly #session: Session;
	readonly #goal: Goal | undefined;
	readonly #template: Template;
	readonly #isForShelf: boolean;

	/** Validates the goal, template and models, so that an error is thrown before any request is paid for. */
	constructor(session: Session, settings: Settings, { goal, template, model, now, shelf }: HandoffOptions) {
		if (goal && goal.text.length > MAX_GOAL_LENGTH) {
			throw new Error(
				`The goal has ${goal.text.length} characters, and the limit is ${MAX_GOAL_LENGTH}. Send the details as a prompt.`,
			);
		}
		const templateFile = chooseTemplate(template, settings, session.dataDirectory, session.ctx.cwd);
		this.#session = session;
		this.#goal = goal;
		this.#isForShelf = shelf !== undefined;
		this.#template = compileTemplate(readTemplate(templateFile), templateFile.path);
		this.needsNotes = !now && this.#template.hasNotes;
		this.writerModel = settings.writerModel && !now ? findWriterModel(session.ctx, settings.writerModel) : undefined;
		this.nextModel = model ? findModel(session.ctx, model, "--model") : undefined;
	}

	/** The template's maximum dossier size, in tokens. */
	get tokenBudget(): number {
		return this.#template.budget;
	}

	/** The context window of the model that will read the dossier. It is unknown for a dossier on the shelf. */
	get contextWindow(): number | undefined {
		return this.#isForShelf ? undefined : this.nextModel?.contextWindow || getContextWindow(this.#session.ctx);
	}

	/** Reads the files that the user's goal mentions. See `readAttachments`. */
	async readAttachments(): Promise<{ attachments?: Attachments; warnings: string[] }> {
		const goalText = this.#goal?.by === "user" && !this.#isForShelf ? this.#goal.text : "";
		if (!goalText.includes("@")) return { warnings: [] };
		const { readAttachments } = await importModule(() => import("../attachments.ts"));
		return readAttachments(this.#session, goalText, this.contextWindow);
	}

	/**
	 * Returns a function that resolves to the draft for a compaction, which it recreates if the session has changed.
	 * Commands such as /sh-rules run while a compaction waits, and its record replaces all entries before it.
	 */
	trackCompactionDraft(): () => Promise<DossierDraft> {
		const { sessionManager } = this.#session.ctx;
		let current: { leafId: string | null; draft: DossierDraft } | undefined;
		return async () => {
			while (!current || current.leafId !== sessionManager.getLeafId())
				current = { leafId: sessionManager.getLeafId(), draft: await this.createDraft({ inPlace: true }) };
			return current.draft;
		};
	}

	/** Drafts from the session's current state. With `inPlace`, the work continues in this session. */
	createDraft(options: Pick<DraftOptions, "inPlace" | "isTrial" | "project"> = {}): Promise<DossierDraft> {
		const { ctx } = this.#session;
		const { contextWindow } = this;
		// Pi's count traverses the whole session, and matters only if the window is small.
		const isSmallWindow = (contextWindow ?? Number.POSITIVE_INFINITY) * MAX_CONTEXT.minWindowShare < this.tokenBudget;
		// A compaction summary cannot hold images.
		const includeImages = !this.#isForShelf && !options.inPlace;
		return createDossierDraft(getCurrentTranscript(ctx), {
			...options,
			goal: this.#goal,
			template: this.#template,
			dataDirectory: this.#session.dataDirectory,
			contextWindow,
			contextTokens: (isSmallWindow && ctx.getContextUsage()?.tokens) || undefined,
			includeImages,
		});
	}
}
