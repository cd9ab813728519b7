// The exam: measures how many questions the next agent can answer after /compact and after /sh. Each role runs in a
// separate Pi process, so that it sees only its own context.

import { readFileSync } from "node:fs";
import { condenseTranscript } from "../../src/notes/condense.ts";
import { parsePiTurns } from "../../src/transcript/pi/parser.ts";
import { estimateTextTokens } from "../../src/utils/text.ts";
import { createSeededRandom } from "../../test/support/random.ts";
import { AUTOMATIC_COMPACTION, confirmSpending, requestReply, switchContext } from "../support/real-pi.ts";
import {
	buildAnswerPrompt,
	buildExaminerPrompt,
	buildGradingPrompt,
	parseAnswers,
	parseQuestions,
	parseScores,
} from "./exam-prompts.ts";
import { appendEntries, parseSession, rewriteLastReply, splitEntries, truncateSession } from "./session-copy.ts";

const getSwitchCommand = (variant) =>
	({ compact: "/compact", now: "/sh --now", automatic: AUTOMATIC_COMPACTION })[variant] ?? `/sh --template ${variant}`;

async function estimateContextTokens(pi) {
	const { messages } = (await pi.sendRpc({ type: "get_messages" })).data;
	const getBlockText = (block) => block.text ?? block.thinking ?? JSON.stringify(block.arguments ?? "");
	const texts = messages
		.filter(({ role }) => role !== "system")
		.flatMap(
			({ content, summary, output }) =>
				summary ?? output ?? (Array.isArray(content) ? content.map(getBlockText) : content),
		);
	return estimateTextTokens(texts.join("\n"));
}

/** Each examiner reads one section, which is a run of consecutive parts. */
const MAX_SECTION_COUNT = 4;
const QUESTION_COUNTS = { oneHop: 20, severalHops: 40 };
const MAX_LATER_TRANSCRIPT_TOKENS = 20_000;

function splitIntoSections(parts) {
	const sectionCount = Math.min(parts.length, MAX_SECTION_COUNT);
	const partsBySection = Object.groupBy(parts, (_, index) => Math.floor((index * sectionCount) / parts.length));
	return Object.values(partsBySection).map((sectionParts) => sectionParts.flat());
}

/** Resolves to the questions of all `sections`, each with its `sectionIndex`. */
async function writeQuestions(sections, openExaminer) {
	const questionCount = Math.ceil(QUESTION_COUNTS[sections.length > 1 ? "severalHops" : "oneHop"] / sections.length);
	const questionLists = sections.map(async (entries, sectionIndex) => {
		const laterTurns = parsePiTurns(sections.slice(sectionIndex + 1).flat());
		const laterTranscript =
			laterTurns.length > 0
				? condenseTranscript(laterTurns, (text) => text, { tokenBudget: MAX_LATER_TRANSCRIPT_TOKENS })
				: "";
		const { pi } = await openExaminer(entries);
		const reply = await requestReply(pi, buildExaminerPrompt(questionCount, laterTranscript)).finally(() => pi.kill());
		return parseQuestions(reply, questionCount).map((question) => ({ ...question, sectionIndex }));
	});
	return (await Promise.all(questionLists)).flat();
}

/** Replays `parts` in Pi with the variant's switch after each. Resolves to the Pi that has the last context. */
async function replayParts(header, parts, variant, options, openCopy) {
	const [provider, ...idParts] = options.model.split("/");
	let [session, pi] = [{ header, entries: [] }, undefined];
	for (const part of parts) {
		if (pi) {
			const { sessionFile } = await pi.getState();
			await pi.kill();
			session = parseSession(readFileSync(sessionFile, "utf8"), sessionFile);
		}
		const { entries } = rewriteLastReply({ header, entries: part }, { provider, id: idParts.join("/") }, options.cold);
		({ pi } = await openCopy(appendEntries(session, entries), {
			loadExtension: variant !== "compact",
			tools: options["look-ups"] ? "history" : "none",
		}));
		await switchContext(pi, getSwitchCommand(variant)).catch((error) => {
			// Pi keeps a short context as it is.
			if (parts.length === 1 || !/Nothing to compact/.test(error.message)) throw error;
		});
		await pi.waitForIdle();
	}
	return pi;
}

/** Examines /compact and each of `options.template`, and prints the missed questions and the scores. */
export async function runExam(fullSession, options, openCopy) {
	const session = truncateSession(fullSession, Number(options.cut));
	const parts = splitEntries(session.entries, Number(options.hops));
	const sections = splitIntoSections(parts);
	const examinerModel = options.examiner ?? options.model;
	const openExaminer = (entries) =>
		openCopy(appendEntries({ header: session.header, entries: [] }, entries), {
			loadExtension: false,
			model: examinerModel,
			tools: "none",
		});
	const variants = ["compact", ...options.template];
	const estimator = await openExaminer(sections[0]);
	await confirmSpending(estimator, options.yes, (variants.length + 1) * Math.max(sections.length, parts.length / 2));
	await estimator.pi.kill();
	const pendingQuestions = writeQuestions(sections, openExaminer);

	async function examineVariant(variant) {
		const pi = await replayParts(session.header, parts, variant, options, openCopy);
		const tokens = await estimateContextTokens(pi);
		const questions = await pendingQuestions;
		const reply = await requestReply(pi, buildAnswerPrompt(questions, options["look-ups"] && variant !== "compact"));
		return { command: getSwitchCommand(variant), tokens, answers: parseAnswers(reply, questions.length) };
	}
	const [questions, ...submissions] = await Promise.all([pendingQuestions, ...variants.map(examineVariant)]);

	const random = createSeededRandom(1);
	const shuffledSubmissions = questions.map(() => random.shuffle(submissions));
	const grader = await openExaminer([]);
	const request = buildGradingPrompt(questions, (index) =>
		shuffledSubmissions[index].map(({ answers }) => answers[index]),
	);
	const scores = parseScores(await requestReply(grader.pi, request), questions.length, submissions.length);
	const getScore = (submission, index) => scores[index][shuffledSubmissions[index].indexOf(submission)];

	for (const [index, { question, answer }] of questions.entries()) {
		const incorrect = submissions.filter((submission) => getScore(submission, index) < 1);
		const lines = incorrect.map(
			(submission) => `   ${getScore(submission, index)} for ${submission.command}: ${submission.answers[index]}`,
		);
		if (incorrect.length > 0) console.log([`${index + 1}. ${question}`, `   Expected: ${answer}`, ...lines].join("\n"));
	}
	const getPercentCorrect = (submission, isIncluded) => {
		const questionScores = questions.flatMap((question, index) =>
			isIncluded(question) ? getScore(submission, index) : [],
		);
		return Math.round((1000 * questionScores.reduce((sum, score) => sum + score, 0)) / questionScores.length) / 10;
	};
	const createResultRow = (submission) => ({
		"context (tokens)": submission.tokens,
		"correct (%)": getPercentCorrect(submission, () => true),
		...(sections.length > 1 && {
			"by section, oldest first": sections
				.map((_, index) => getPercentCorrect(submission, ({ sectionIndex }) => sectionIndex === index))
				.join(" "),
		}),
	});
	console.table(Object.fromEntries(submissions.map((submission) => [submission.command, createResultRow(submission)])));
	console.log(
		`One run of ${questions.length} questions, written and graded by ${examinerModel}. Differences of a few points are noise.`,
	);
}
