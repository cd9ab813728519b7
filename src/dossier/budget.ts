// Divides a dossier's token budget among the parts of the record, by priority. Nothing is cut while there is room.

import { basename } from "node:path";
import { findActiveMessages, listProposals } from "../record/active-task.ts";
import { createCommandRanker, PRIORITY_COMMAND_RANK } from "../record/commands.ts";
import { formatNoteLine, getNoteList } from "../record/numbered-notes.ts";
import { hasTrailingQuestion, isProposal } from "../record/user-messages.ts";
import type { TemplateData } from "../templates/variables.ts";
import type { NumberedNote } from "../transcript/record-format.ts";
import type { TranscriptImage } from "../transcript/types.ts";
import { estimateTextTokens, sumBy } from "../utils/text.ts";
import { createRelevanceScorer, estimateListTokens, selectWithinBudget, truncateMiddle } from "../utils/truncate.ts";
import { estimateMessageTokens, fitEarlierMessages, fitTextsEvenly } from "./fit-messages.ts";
import { estimateOutcomeTokens, fitOutcomes } from "./fit-outcomes.ts";
import { estimateStepTokens, type RecentWork } from "./recent-work.ts";
import { formatCommandLine } from "./sections.ts";

/** One part of the record. */
interface BudgetPart {
	/** Returns the most tokens that the part may take before each later part has had its turn. */
	getShare(remainingTokens: number): number;
	/** Shortens the part to about `maxTokens`, and returns its size. A part may have a minimum size. */
	fitTo(maxTokens: number): number;
}

/** The template variables while they are fitted. Each part writes its own. */
type FittedData = { -readonly [Name in keyof TemplateData]: TemplateData[Name] };

/** Fractions of the dossier's budget. */
const SHARES = {
	/** For an active task that is finished, or that could not be shown whole anyway. */
	activeTask: 0.5,
	lastReply: 0.14,
	numberedNotes: 0.5,
	priorityCommands: 0.15,
	otherCommands: 0.04,
	files: 0.08,
	earlierNotes: 0.2,
	takenHandoff: 0.35,
	projectFiles: 0.4,
};
/** Fractions of what is left at each part's turn. Without notes, the outcomes are all that is known of earlier work. */
const REMAINDER_SHARES = { withNotes: { messages: 0.4, steps: 0.5 }, withoutNotes: { messages: 0.3, steps: 0.3 } };
const MIN_TEXT_TOKENS = 100;
/** A smaller remainder is not worth fitting a part again. */
const MIN_SURPLUS_TOKENS = 30;

const estimateTextsTokens = (items: readonly ({ readonly text?: string } | undefined)[]): number =>
	sumBy(items, (item) => estimateTextTokens(item?.text ?? ""));

/**
 * Selects the numbered notes that fit `tokenBudget`: open steps first, then entries that match the goal and the files
 * changed last, then the newest.
 */
export function selectNumberedNotes(
	{ numberedNotes: notes, focus, contextFiles }: TemplateData,
	tokenBudget: number,
): readonly NumberedNote[] {
	const estimateTokens = (note: NumberedNote): number => estimateListTokens([note], formatNoteLine);
	if (sumBy(notes, estimateTokens) <= tokenBudget) return notes;
	const scoreRelevance = createRelevanceScorer(focus);
	const fileNames = contextFiles.flatMap(({ path, changed }) => (changed ? basename(path) : [])).slice(-5);
	const getRank = ({ id, text, hop }: NumberedNote): number => {
		const isCurrent = hop === notes.at(-1)?.hop || fileNames.some((name) => text.includes(name));
		return (getNoteList(id) === "plan" ? 10 : 0) + 5 * scoreRelevance(text) + Number(isCurrent);
	};
	const candidates = notes.filter((note) => estimateTokens(note) <= tokenBudget);
	return selectWithinBudget(candidates, tokenBudget, estimateTokens, getRank);
}

/** Returns the parts for the active task and for the messages before it. */
function createMessageParts(data: TemplateData, fitted: FittedData, budget: number, earlierShare: number) {
	const activeMessages = findActiveMessages(data.userWords);
	const proposals = listProposals(activeMessages);
	const labelTokens = estimateMessageTokens(activeMessages) - estimateTextsTokens(activeMessages);
	const neededTokens = labelTokens + estimateTextsTokens([...activeMessages, ...proposals]);
	const isOpen = data.ending?.kind !== "answered" || proposals.length > 0 || hasTrailingQuestion(data.lastReply);
	let earlierMessages: TemplateData["userWords"] = [];
	let fittedMessages: TemplateData["userWords"] = [];
	const storeMessages = (): void => {
		fitted.userWords = [...earlierMessages, ...fittedMessages];
	};
	const activeTask: BudgetPart = {
		getShare: (remaining) => (isOpen && neededTokens <= remaining ? remaining : budget * SHARES.activeTask),
		fitTo(maxTokens) {
			const texts = fitTextsEvenly([...activeMessages, ...proposals], maxTokens - labelTokens);
			fittedMessages = activeMessages.map((message, index) => ({ ...message, text: texts[index]?.text ?? "" }));
			fitted.proposals = texts.slice(activeMessages.length);
			storeMessages();
			return labelTokens + estimateTextsTokens(texts);
		},
	};
	const messages: BudgetPart = {
		getShare: (remaining) => remaining * earlierShare,
		fitTo(maxTokens) {
			earlierMessages = fitEarlierMessages(data, data.userWords.length - activeMessages.length, maxTokens);
			storeMessages();
			return estimateMessageTokens(earlierMessages);
		},
	};
	return { activeTask, messages };
}

/** Returns the parts that are lists, whose items are dropped whole. */
function createListParts(data: TemplateData, fitted: FittedData, budget: number) {
	const scoreRelevance = createRelevanceScorer(data.focus);
	const rankCommand = createCommandRanker(data.commands, data.focus);
	const estimateFileTokens = ({ path }: { path: string }): number => estimateTextTokens(`${path}, `);
	const estimateCommandTokens = (runs: TemplateData["commands"]): number => estimateListTokens(runs, formatCommandLine);
	const priorityTokens = estimateCommandTokens(
		data.commands.filter((run) => rankCommand(run) >= PRIORITY_COMMAND_RANK),
	);
	const numberedNotes: BudgetPart = {
		getShare: () => budget * SHARES.numberedNotes,
		fitTo(maxTokens) {
			fitted.numberedNotes = selectNumberedNotes(data, maxTokens);
			return estimateListTokens(fitted.numberedNotes, formatNoteLine);
		},
	};
	const commands: BudgetPart = {
		getShare: () => Math.min(priorityTokens, budget * SHARES.priorityCommands) + budget * SHARES.otherCommands,
		fitTo(maxTokens) {
			fitted.commands = selectWithinBudget(
				data.commands,
				maxTokens,
				(run) => estimateCommandTokens([run]),
				rankCommand,
			);
			fitted.commandsCut = data.commandsCut + data.commands.length - fitted.commands.length;
			return estimateCommandTokens(fitted.commands);
		},
	};
	const files: BudgetPart = {
		getShare: () => budget * SHARES.files,
		fitTo(maxTokens) {
			fitted.contextFiles = selectWithinBudget(
				data.contextFiles,
				maxTokens,
				estimateFileTokens,
				({ path, changed }) => 2 * scoreRelevance(path) + Number(changed),
			);
			fitted.filesCut = data.filesCut + data.contextFiles.length - fitted.contextFiles.length;
			return sumBy(fitted.contextFiles, estimateFileTokens);
		},
	};
	return { numberedNotes, commands, files };
}

/** Returns the parts that are single texts, whose middle is cut. */
function createTextParts(data: TemplateData, fitted: FittedData, budget: number) {
	const createTextPart = (
		name: "lastReply" | "earlierNotes" | "taken" | "approvedPlan",
		share: number,
	): BudgetPart => ({
		getShare: () => budget * share,
		fitTo(maxTokens) {
			const item = data[name];
			const text = item && truncateMiddle(item.text, Math.max(MIN_TEXT_TOKENS, maxTokens), item.id);
			Object.assign(fitted, { [name]: item && { ...item, text } });
			return estimateTextTokens(text ?? "");
		},
	});
	const projectFiles: BudgetPart = {
		getShare: () => budget * SHARES.projectFiles,
		fitTo(maxTokens) {
			const tokensPerFile = Math.max(MIN_TEXT_TOKENS, maxTokens / data.projectFiles.filter(({ text }) => text).length);
			fitted.projectFiles = data.projectFiles.map(({ path, text }) => ({
				path,
				text: text && truncateMiddle(text, tokensPerFile, path, "[cut; the file has the rest]"),
			}));
			return estimateTextsTokens(fitted.projectFiles);
		},
	};
	const relayed: BudgetPart = {
		getShare: () => budget * SHARES.files,
		fitTo(maxTokens) {
			fitted.relayed = fitTextsEvenly(data.relayed, maxTokens);
			return estimateTextsTokens(fitted.relayed);
		},
	};
	// A plan that awaits the user's answer, or that the goal may refer to, belongs to the active task.
	const isProposalOpen = data.lastReply !== undefined && isProposal(data.lastReply, false);
	return {
		lastReply: createTextPart("lastReply", isProposalOpen ? SHARES.activeTask : SHARES.lastReply),
		approvedPlan: createTextPart("approvedPlan", SHARES.activeTask),
		earlierNotes: createTextPart("earlierNotes", SHARES.earlierNotes),
		taken: createTextPart("taken", SHARES.takenHandoff),
		projectFiles,
		relayed,
	};
}

/** Returns the parts for the newest steps and the outcomes. Steps that are already in `data` are kept unchanged. */
function createWorkParts(data: TemplateData, fitted: FittedData, work: RecentWork | undefined, stepsShare: number) {
	const { recentWork: requiredSteps, lastReply, focus } = data;
	const steps: BudgetPart = {
		getShare: (remaining) => remaining * stepsShare,
		fitTo(maxTokens) {
			const stepTokens = maxTokens - estimateStepTokens(requiredSteps);
			const newestSteps =
				stepTokens > 0 ? work?.selectNewestSteps(stepTokens, requiredSteps.length, lastReply?.id) : [];
			fitted.recentWork = [...(newestSteps ?? []), ...requiredSteps];
			return estimateStepTokens(fitted.recentWork);
		},
	};
	const outcomes: BudgetPart = {
		getShare: (remaining) => remaining,
		fitTo(maxTokens) {
			const shownIds = new Set([lastReply, ...fitted.recentWork, ...fitted.proposals].map((item) => item?.id));
			const candidates = maxTokens > 0 ? data.outcomes.filter(({ id }) => !shownIds.has(id)) : [];
			fitted.outcomes = fitOutcomes(candidates, maxTokens, focus);
			return estimateOutcomeTokens(fitted.outcomes);
		},
	};
	return { steps, outcomes };
}

export interface FitOptions {
	/** The size of the whole dossier, of which the parts' shares are fractions. */
	readonly budget: number;
	/** The tokens that the rules, the plain notes and the fixed wording leave for the record. */
	readonly availableTokens: number;
	/** Undefined if the template has no `recentWork` block. */
	readonly work?: RecentWork;
}

/**
 * Shortens `data` to about `availableTokens`. Each part first gets its minimum size, then up to its share in the order
 * of priority, and then whatever the others have left unused.
 */
export function fitTemplateData(data: TemplateData, { budget, availableTokens, work }: FitOptions): TemplateData {
	const fitted: FittedData = { ...data };
	const remainderShares = REMAINDER_SHARES[data.hasNotes ? "withNotes" : "withoutNotes"];
	const { activeTask, messages } = createMessageParts(data, fitted, budget, remainderShares.messages);
	const { numberedNotes, commands, files } = createListParts(data, fitted, budget);
	const { lastReply, approvedPlan, earlierNotes, taken, projectFiles, relayed } = createTextParts(data, fitted, budget);
	const { steps, outcomes } = createWorkParts(data, fitted, work, remainderShares.steps);
	const leadingParts = [activeTask, approvedPlan, lastReply, numberedNotes];
	const otherTexts = [taken, projectFiles, relayed, earlierNotes];
	const parts = [...leadingParts, commands, files, ...otherTexts, messages, steps, outcomes];
	const tokensByPart = new Map(parts.map((part) => [part, part.fitTo(0)]));
	let remainingTokens = availableTokens - sumBy([...tokensByPart.values()], (tokens) => tokens);
	const growPart = (part: BudgetPart, getLimit: (tokens: number) => number): void => {
		const currentTokens = tokensByPart.get(part) ?? 0;
		const maxTokens = Math.min(currentTokens + remainingTokens, getLimit(currentTokens + remainingTokens));
		if (maxTokens <= currentTokens) return;
		const tokens = part.fitTo(maxTokens);
		tokensByPart.set(part, tokens);
		remainingTokens -= tokens - currentTokens;
	};
	for (const part of parts) {
		// Notes that would be omitted are worth more than the closing words of finished requests.
		if (part === outcomes) growPart(numberedNotes, (tokens) => tokens);
		growPart(part, part.getShare);
	}
	for (const part of [...leadingParts, messages, ...otherTexts, steps, outcomes, commands, files])
		if (remainingTokens >= MIN_SURPLUS_TOKENS) growPart(part, (tokens) => tokens);
	const stepIds = new Set(fitted.recentWork.map(({ id }) => id));
	return { ...fitted, outcomes: fitted.outcomes.filter(({ id }) => !stepIds.has(id)) };
}

/** The maximum fraction of the context window for a dossier. A larger one would free too little context. */
const MAX_CONTEXT_WINDOW_SHARE = 0.25;
/** Down to `minWindowShare` of the window, the text is also limited to `share` of the context that it replaces. */
export const MAX_CONTEXT = { share: 1 / 3, minWindowShare: 0.125 };
/** Pi's estimate for the size of an image. */
const TOKENS_PER_IMAGE = 1200;
const MAX_IMAGES = 8;

/**
 * Returns the token budget for the dossier's text, and the newest `requestImages` that fit. Together they stay within
 * `MAX_CONTEXT_WINDOW_SHARE` of `contextWindow`, and the images use at most half of that. `notesBudget` scales the
 * word limits. It depends on the window alone, so that cached notes still answer the same request later.
 */
export function allocateBudget(
	{ contextWindow, contextTokens }: { readonly contextWindow?: number; readonly contextTokens?: number },
	templateBudget: number,
	requestImages: readonly TranscriptImage[],
): { budget: number; notesBudget: number; images: TranscriptImage[] } {
	const maxTokens = contextWindow ? Math.floor(contextWindow * MAX_CONTEXT_WINDOW_SHARE) : Number.POSITIVE_INFINITY;
	const maxImageCount = Math.min(MAX_IMAGES, Math.floor(maxTokens / 2 / TOKENS_PER_IMAGE));
	const images = maxImageCount > 0 ? requestImages.slice(-maxImageCount) : [];
	const maxTextTokens =
		contextWindow && contextTokens
			? Math.floor(Math.max(contextTokens * MAX_CONTEXT.share, contextWindow * MAX_CONTEXT.minWindowShare))
			: maxTokens;
	return {
		budget: Math.min(templateBudget, maxTextTokens, maxTokens - images.length * TOKENS_PER_IMAGE),
		notesBudget: Math.min(templateBudget, maxTokens),
		images,
	};
}
