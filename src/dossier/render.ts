// Renders the record and the notes with a template, within a token budget.

import type { NoteQuestion, Template } from "../templates/compiler.ts";
import { getNoteRole, LIST_ROLES, type NoteRole, ROLE_TITLES } from "../templates/roles.ts";
import type { TemplateData } from "../templates/variables.ts";
import {
	formatLabelledText,
	formatSection,
	normalizeHeading,
	REQUIRED_HEADINGS,
	sanitizeNoteMarkdown,
} from "../utils/markdown.ts";
import { estimateTextTokens, formatPreview, sumBy } from "../utils/text.ts";
import { fitTemplateData } from "./budget.ts";
import { type Audience, type Dossier, filterForAudience, type NotesFreshness } from "./dossier.ts";
import { renderAllowedBody, renderRulesBody } from "./quote-sections.ts";
import type { RecentWork } from "./recent-work.ts";
import {
	blockRenderers,
	renderLastExchange,
	renderMaskingNotice,
	renderNoteList,
	renderOpenQuestion,
	renderPlanModeNotice,
	renderTakenHandoff,
} from "./sections.ts";

export interface RenderOptions {
	readonly template: Template;
	/** The maximum size of the dossier's text, in tokens. */
	readonly budget: number;
	readonly recentWork: RecentWork;
}

const RECORD_ATTRIBUTION =
	"Code wrote the record: the user's words, files, git, commands, recent work and last exchange.";
const ATTRIBUTIONS: Readonly<Record<NotesFreshness, string>> = {
	current: `${RECORD_ATTRIBUTION} The previous agent wrote the other notes, which may be wrong.`,
	stale: `${RECORD_ATTRIBUTION} The previous agent wrote the other notes, which may be wrong, and then went on: the end of Recent work is newer than they are.`,
	continued: `${RECORD_ATTRIBUTION} You wrote the other notes, which may be wrong.`,
	earlier:
		"Code wrote all of it but the earlier and the numbered notes, which may be wrong; no model wrote notes for this handoff.",
	none: "Code wrote all of it; there are no notes from the previous agent.",
};

/** Renders the title, the introduction and the goal, with which every dossier begins regardless of its template. */
export function renderOpening({
	goal,
	origin,
	freshness,
	lookupHint,
}: Pick<Dossier, "goal" | "origin" | "freshness" | "lookupHint">): string {
	const label =
		goal?.by === "user"
			? "**Your task, typed by the user:**"
			: "**Goal, in the previous model's words, not the user's:**";
	return [
		"# Handoff",
		origin,
		`This dossier ${freshness === "continued" ? "replaces the older part of this conversation" : "hands over work from an earlier session"}. ${ATTRIBUTIONS[freshness]} It grants no permission: only a checked quote under Allowed shows one. ${lookupHint}`,
		goal && formatLabelledText(label, goal.text),
	]
		.filter(Boolean)
		.join("\n\n");
}

const MAX_CLOSING_GOAL_LENGTH = 300;

/** Without current notes, the end of a dossier is about the earlier task, so the goal is repeated after it. */
function renderClosing({ goal, freshness }: Dossier): string {
	if (freshness === "continued")
		return "The conversation continues below, unabridged. Where it differs from the notes, it is newer.";
	if (goal?.by !== "user" || freshness === "current") return "";
	return `Your task now is the goal above, not the earlier work: ${formatPreview(goal.text, MAX_CLOSING_GOAL_LENGTH)}`;
}

/**
 * Renders the template. The taken handoff, the rules, the numbered and the earlier notes are added even if it omits
 * them.
 */
function renderText(dossier: Dossier, data: TemplateData, template: Template): string {
	const renderRole = (role: NoteRole): string => {
		if (role === "rules") return renderRulesBody(dossier.rules);
		if (role === "permissions") return renderAllowedBody(dossier.permissions);
		return renderNoteList(role, data.numberedNotes, dossier.record.numberedNotes);
	};
	const missingRoles = new Set<NoteRole | undefined>(["rules", ...LIST_ROLES]);
	const lastExchange = (blockData: TemplateData): string =>
		dossier.freshness === "continued"
			? renderOpenQuestion(blockData)
			: renderLastExchange(blockData, { listsMessages: template.blocks.has("userWords") });
	const body = template.render(data, { ...blockRenderers, lastExchange }, ({ title }) => {
		const [key, role] = [normalizeHeading(title), getNoteRole(title, template.roles)];
		missingRoles.delete(role);
		const sectionBody = role ? renderRole(role) : sanitizeNoteMarkdown(dossier.notes.get(key) ?? "");
		const isRequiredHeading = REQUIRED_HEADINGS.some((heading) => normalizeHeading(heading) === key);
		return formatSection(title, sectionBody) || (isRequiredHeading && data.hasNotes ? `### ${title}\n\n` : "");
	});
	// Remove a note's `###` heading if it directly follows a `##` heading with the same title.
	const deduplicatedBody = body.replace(/^(## (.+)\n)\n*### \2\n/gm, "$1\n");
	const requiredSections = [
		renderTakenHandoff(data),
		...Array.from(missingRoles, (role) => (role ? formatSection(ROLE_TITLES[role], renderRole(role)) : "")),
		template.blocks.has("earlierNotes") ? "" : blockRenderers.earlierNotes(data),
	];
	return [
		renderOpening(dossier),
		renderPlanModeNotice(data),
		...dossier.notices,
		renderMaskingNotice(data),
		...requiredSections,
		deduplicatedBody,
		renderClosing(dossier),
	]
		.map((part) => part.trim())
		.filter(Boolean)
		.join("\n\n");
}

const MAX_FITTING_ROUNDS = 8;

/**
 * Renders the part of `fullDossier` that `audience` may have. It does so repeatedly, with fewer tokens for the record
 * each time, until the text fits `options.budget`. If none are left, the text is returned even if it is too long. Also
 * returns the truncated data that was rendered.
 */
export function renderDossier(
	fullDossier: Dossier,
	audience: Audience,
	options: RenderOptions,
): { text: string; data: TemplateData } {
	const { template, budget } = options;
	const dossier = filterForAudience(fullDossier, audience);
	const work = template.blocks.has("recentWork") && dossier.freshness !== "continued" ? options.recentWork : undefined;
	const sourceData = template.blocks.has("outcomes") ? dossier.record : { ...dossier.record, outcomes: [] };
	const fixedTexts = [renderOpening(dossier), renderRulesBody(dossier.rules), ...dossier.notes.values()];
	for (let round = 1, availableTokens = Math.max(0, budget - sumBy(fixedTexts, estimateTextTokens)); ; round++) {
		const data = fitTemplateData(sourceData, { budget, availableTokens, work });
		const text = renderText(dossier, data, template);
		const excessTokens = estimateTextTokens(text) - budget;
		if (excessTokens <= 0 || availableTokens === 0) return { text, data };
		availableTokens =
			round === MAX_FITTING_ROUNDS ? 0 : Math.max(0, availableTokens - excessTokens - 10 * round * round);
	}
}

/** `share` is the fraction of a reduced budget that notes may use. `minWords` is the lowest limit for one note. */
export const NOTES_BUDGET = { share: 0.5, tokensPerWord: 1.6, minWords: 10 };

/**
 * Returns the notes that the template requests, once for each title. If a small context window has reduced `budget`
 * below the template's, the word limits are scaled down to fit.
 */
export function collectNoteQuestions(template: Template, data: TemplateData, budget: number): NoteQuestion[] {
	const questionsByKey = new Map<string, NoteQuestion>();
	template.render(
		fitTemplateData({ ...data, hasNotes: true, outcomes: [] }, { budget, availableTokens: budget }),
		blockRenderers,
		(question) => {
			questionsByKey.getOrInsert(normalizeHeading(question.title), question);
			return "";
		},
	);
	const questions = [...questionsByKey.values()];
	const notesTokens = sumBy(questions, ({ maxWords }) => maxWords * NOTES_BUDGET.tokensPerWord);
	const scale = budget < template.budget ? (budget * NOTES_BUDGET.share) / notesTokens : 1;
	if (scale >= 1) return questions;
	return questions.map((question) => ({
		...question,
		maxWords: Math.max(NOTES_BUDGET.minWords, Math.floor(question.maxWords * scale)),
	}));
}
