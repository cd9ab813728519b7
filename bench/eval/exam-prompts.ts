// The prompts for the exam's examiner, candidates and grader, and the parsers of their replies.

const formatNumberedList = (lines) => lines.map((line, index) => `${index + 1}. ${line}`).join("\n");

/** `laterTranscript` is the condensed rest of the session, or "" if the examiner's context reaches to its end. */
export function buildExaminerPrompt(questionCount, laterTranscript) {
	const continuation =
		laterTranscript &&
		`The work went on as follows. Ask only about the conversation before this message, and only what was still true and useful at the very end.\n${laterTranscript}\n\n`;
	return `${continuation}Do no work and call no tool. A fresh agent is about to take over this work, and you set its exam.
Write ${questionCount} questions that it must be able to answer to go on well: about the task, the user's rules and wishes, \
decisions and their reasons, what was tried and dropped, facts that cost effort to learn, the state of the work, and \
what comes next. Spread them evenly over the whole conversation. Each question asks for one thing, does not give its answer away, and \
cannot be answered from general knowledge. Ask no trivia that would not affect the work.
Give each as two lines, "Q: question" and "A: the short right answer".`;
}

/** Parses "Q:" and "A:" line pairs. Throws if there are fewer than half of `questionCount`. */
export function parseQuestions(reply, questionCount) {
	const matches = reply.matchAll(/^[\W\d]*Q\d*\W*:[* \t]*(.+)\n+[\W\d]*A\d*\W*:[* \t]*(.+)/gm);
	const questions = Array.from(matches, ([, question, answer]) => ({
		question: question.trim(),
		answer: answer.trim(),
	}));
	if (questions.length < questionCount / 2)
		throw new Error(`Expected ${questionCount} questions from the examiner, got ${questions.length}.`);
	return questions.slice(0, questionCount);
}

export function buildAnswerPrompt(questions, allowLookups) {
	const toolInstruction = allowLookups
		? "You may search and read the history, twice at most for each question."
		: "Call no tool.";
	return `Do no work. ${toolInstruction} Answer these questions about the work that you took over, each on one line as "N. answer". \
Give all that you know, and say "unknown" where you know nothing.\n${formatNumberedList(questions.map(({ question }) => question))}`;
}

/** Parses "N. answer" lines into `questionCount` answers. If a number occurs twice, its first line is used. */
export function parseAnswers(reply, questionCount) {
	const lines = new Map(
		Array.from(reply.matchAll(/^[*#\s]*(\d+)[.)][*\s]*(.*)/gm), ([, number, text]) => [Number(number), text]).reverse(),
	);
	return Array.from({ length: questionCount }, (_, index) => lines.get(index + 1) ?? "(no answer)");
}

const getCandidateLabel = (index) => String.fromCharCode(65 + index);

/**
 * `getAnswers(index)` returns the answers to one question, shuffled so that the grader cannot identify their source.
 */
export function buildGradingPrompt(questions, getAnswers) {
	const items = questions.map(({ question, answer }, index) =>
		[
			question,
			`Right answer: ${answer}`,
			...getAnswers(index).map((text, candidateIndex) => `${getCandidateLabel(candidateIndex)}: ${text}`),
		].join("\n"),
	);
	return `Call no tool. Grade each answer against the right one: 1 if it has the substance, 0.5 if it has only a part \
that matters, 0 if it is wrong or unknown. Wording, length and added detail do not count. Reply with one line for each \
question, as "N. A=1 B=0.5".\n\n${formatNumberedList(items)}`;
}

/** Parses the grader's reply into `scores[questionIndex][candidateIndex]`. Throws if a score is missing. */
export function parseScores(reply, questionCount, candidateCount) {
	return parseAnswers(reply, questionCount).map((line, index) =>
		Array.from({ length: candidateCount }, (_, candidateIndex) => {
			const score = new RegExp(`\\b${getCandidateLabel(candidateIndex)}\\s*[=:]\\s*(0\\.5|[01])`).exec(line)?.[1];
			if (score === undefined)
				throw new Error(
					`The grader's reply has no score for answer ${getCandidateLabel(candidateIndex)} to question ${index + 1}.`,
				);
			return Number(score);
		}),
	);
}
