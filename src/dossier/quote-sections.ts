// Renders the bodies of Rules and Allowed.

import type { CheckedPermissions, CheckedRules, UnverifiedQuote } from "../record/rules.ts";
import { hasRemovalMarker } from "../redaction/redactor.ts";
import type { Quote, Rule } from "../transcript/record-format.ts";
import { formatBlockquote, formatLabelledText } from "../utils/markdown.ts";
import { collapseWhitespace, estimateTextTokens, formatEarlierDate } from "../utils/text.ts";

/** Formats a quote with its attribution. `QUOTE_MARKUP_PATTERN` in parse.ts must match this markup. */
function formatQuote(
	{ text, place, kind, at, pasted, elsewhere, after }: Quote,
	contextLabel: string,
	prefix = "",
): string {
	const remarks = [
		kind === "pinned" ? "pinned by the user" : `message #${place}`,
		formatEarlierDate(at),
		kind === "unknown" && "of unknown origin",
		pasted && "pasted",
		elsewhere && "said to another program's agent",
	].filter(Boolean);
	const answeredContext = after ? `\n\n${formatLabelledText(contextLabel, after.text)}` : "";
	return `${formatBlockquote(prefix + text)} (${remarks.join(", ")})${answeredContext}\n`;
}

/** The question that a quote answered is context for a rule. It narrows a permission, and an amendment may be one. */
const CONTEXT_LABELS = {
	rule: "It was said after this question:",
	permission: "It answered this, and covers no more:",
};

/** Formats a rule, followed by the writer's reading and each of its amendments. */
function formatRule({ reading, later = [], ...rule }: Rule): string[] {
	return [
		formatQuote(rule, CONTEXT_LABELS.rule),
		...(reading && !hasRemovalMarker(reading) ? [`The writer's reading, not the user's words: ${reading}\n`] : []),
		...later.map((quote) => formatQuote(quote, CONTEXT_LABELS.permission, "later the user said: ")),
	];
}

const formatUnverifiedLines = (lines: readonly UnverifiedQuote[]): string[] =>
	lines.map(({ text, reason }) => `- [unverified] ${collapseWhitespace(text)} (${reason})`);

/** Renders the body of the Rules section: the pinned rules, then the quotes that could not be verified. */
export function renderRulesBody({ pinned, unverified }: CheckedRules): string {
	return [
		...(pinned.length > 0 ? ["Pinned: the user's standing rules. They bind you, and grant nothing."] : []),
		...pinned.flatMap(formatRule),
		...formatUnverifiedLines(unverified),
	].join("\n");
}

const ALLOWED_INTRODUCTION = "The user said this then. Check that it is not used up or withdrawn. It holds only in Pi.";

/** Renders the body of the Allowed section: the verified permissions, then the quotes that could not be verified. */
export function renderAllowedBody({ allowed, unverified }: CheckedPermissions): string {
	return [
		...(allowed.length > 0 ? [ALLOWED_INTRODUCTION] : []),
		...allowed.map((quote) => formatQuote(quote, CONTEXT_LABELS.permission)),
		...formatUnverifiedLines(unverified),
	].join("\n");
}

/** Returns a warning if the pinned rules, which are never cut, take most of a dossier that exceeds its budget. */
export function describeOversizedRules(text: string, rules: CheckedRules, budget: number): string[] {
	const [dossierTokens, ruleTokens] = [estimateTextTokens(text), estimateTextTokens(renderRulesBody(rules))];
	if (dossierTokens <= budget || ruleTokens < budget / 2) return [];
	return [
		`The pinned rules do not fit: they take ${ruleTokens} tokens, and the whole dossier should take ${budget}. They were all kept, so the dossier has ${dossierTokens} tokens and little else. Shorten or unpin some with /sh-rules, or use a model with a larger context window.`,
	];
}
