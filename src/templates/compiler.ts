// Validates and compiles Handlebars templates, and reports their errors with file and line.

import { createRequire } from "node:module";
import type handlebars from "handlebars";
import { getErrorMessage } from "../utils/errors.ts";
import { formatLabelledText, normalizeHeading } from "../utils/markdown.ts";
import { type DeclaredRoles, getNoteRole, NOTE_ROLES, type NoteRole } from "./roles.ts";
import { BLOCK_NAMES, type BlockRenderers, type TemplateData } from "./variables.ts";

// The bundle loads twice as fast as the package's main entry, which consists of about forty files.
const Handlebars: typeof handlebars = createRequire(import.meta.url)("handlebars/dist/handlebars.min.js");

/** A section of notes that a `{{#note}}` block requests from the writer. */
export interface NoteQuestion {
	readonly title: string;
	readonly maxWords: number;
	readonly guidance: string;
}

/** A compiled template. */
export interface Template {
	/** The maximum size of the dossier, in tokens. */
	readonly budget: number;
	/** True if the template has a `{{#note}}` block. */
	readonly hasNotes: boolean;
	/** The roles that notes declare with `role=`. */
	readonly roles: DeclaredRoles;
	/** The names of the `{{> name}}` blocks that the template uses. */
	readonly blocks: ReadonlySet<string>;
	/** The paths that the template includes with `{{file}}`. */
	readonly files: readonly string[];
	/** Renders the template. `renderNote` returns the text for each `{{#note}}`. Errors name the file and line. */
	render(data: TemplateData, blockRenderers: BlockRenderers, renderNote: (question: NoteQuestion) => string): string;
}

const DEFAULT_BUDGET_TOKENS = 8000;
const DEFAULT_MAX_WORDS = 100;
const HELPER_NAMES = ["note", "budget", "file", "if", "unless", "each", "with", "lookup"];
const NOTE_SYNTAX_MESSAGE = 'expected {{#note "Title" words=100}}guidance{{/note}}';

type HelperCall = hbs.AST.MustacheStatement | hbs.AST.BlockStatement | hbs.AST.SubExpression;

class TemplateSyntaxError extends Error {
	/** Has the same name as the property of Handlebars' own exceptions. */
	readonly lineNumber: number;

	constructor(node: hbs.AST.Node, message: string) {
		super(message);
		this.lineNumber = node.loc.start.line;
	}
}

const getLiteralValue = (node: hbs.AST.Node | undefined): unknown => (node as { value?: unknown } | undefined)?.value;
const isIntegerAtLeast = (value: unknown, minimum: number): value is number =>
	Number.isInteger(value) && Number(value) >= minimum;

/**
 * Collects the template's budget, blocks and files, and validates every helper call and block name. Rendering alone
 * would miss errors in conditional branches that only a later session takes.
 */
function analyzeTemplate(program: hbs.AST.Program): Omit<Template, "render"> {
	let budget = DEFAULT_BUDGET_TOKENS;
	let hasNotes = false;
	const titlesByRole = new Map<NoteRole, string>();
	const blocks = new Set<string>();
	const files = new Set<string>();
	const addNoteRole = (node: HelperCall, title: string, declaredRole: NoteRole | undefined): void => {
		const role = getNoteRole(title, declaredRole && { [title]: declaredRole });
		if (declaredRole && role !== declaredRole)
			throw new TemplateSyntaxError(node, `the title "${title}" always has the role "${role}"`);
		const otherTitle = role ? titlesByRole.getOrInsert(role, title) : title;
		if (normalizeHeading(otherTitle) !== normalizeHeading(title))
			throw new TemplateSyntaxError(node, `the note "${otherTitle}" already has the role "${role}"`);
	};
	const checkHelperCall = (node: HelperCall): void => {
		const name = (node.path as hbs.AST.PathExpression).original;
		const firstArgument = getLiteralValue(node.params[0]);
		if (name === "note") {
			const options = node.hash?.pairs ?? [];
			const roleOption = options.find(({ key }) => key === "role");
			const role = NOTE_ROLES.find((knownRole) => knownRole === getLiteralValue(roleOption?.value));
			if (roleOption && !role)
				throw new TemplateSyntaxError(node, `expected role="NAME", with one of ${NOTE_ROLES.join(", ")}`);
			const hasValidTitle =
				typeof firstArgument === "string" &&
				/[\p{L}\p{N}]/u.test(firstArgument) &&
				!firstArgument.includes("\n") &&
				node.params.length === 1;
			const hasValidOptions = options.every(
				({ key, value }) => key === "role" || (key === "words" && isIntegerAtLeast(getLiteralValue(value), 1)),
			);
			if (node.type !== "BlockStatement" || !hasValidTitle || !hasValidOptions)
				throw new TemplateSyntaxError(node, NOTE_SYNTAX_MESSAGE);
			hasNotes = true;
			addNoteRole(node, firstArgument.trim(), role);
		} else if (name === "budget") {
			if (!isIntegerAtLeast(firstArgument, 500))
				throw new TemplateSyntaxError(node, "expected a number of tokens from 500 up, as in {{budget 4000}}");
			budget = firstArgument;
		} else if (name === "file") {
			if (typeof firstArgument !== "string" || !firstArgument.trim() || node.params.length > 1 || node.hash)
				throw new TemplateSyntaxError(node, 'expected a path in quotes, as in {{file "PLAN.md"}}');
			files.add(firstArgument);
		} else if ((node.params.length > 0 || node.hash) && !HELPER_NAMES.includes(name)) {
			throw new TemplateSyntaxError(node, `unknown helper "${name}"; expected one of ${HELPER_NAMES.join(", ")}`);
		}
	};
	const visitor = new Handlebars.Visitor();
	visitor.accept = function (node: hbs.AST.Node): void {
		if (["MustacheStatement", "BlockStatement", "SubExpression"].includes(node?.type))
			checkHelperCall(node as HelperCall);
		if (node?.type === "PartialStatement") {
			const name = ((node as hbs.AST.PartialStatement).name as hbs.AST.PathExpression).original;
			if (!BLOCK_NAMES.some((block) => block === name)) {
				throw new TemplateSyntaxError(node, `unknown block "${name}"; expected one of ${BLOCK_NAMES.join(", ")}`);
			}
			blocks.add(name);
		}
		Handlebars.Visitor.prototype.accept.call(this, node);
	};
	visitor.accept(program);
	const roles = Object.fromEntries(
		[...titlesByRole].flatMap(([role, title]) => (getNoteRole(title) ? [] : [[title, role]])),
	);
	return { budget, hasNotes, roles, blocks, files: [...files] };
}

/** Runs `action`, and rethrows its error as `FILE:LINE: problem`, with Handlebars' messages reworded. */
function withErrorLocation<Result>(file: string, source: string, action: () => Result): Result {
	try {
		return action();
	} catch (error) {
		const [firstLine = "", ...otherLines] = getErrorMessage(error).split("\n");
		const line =
			(error as Partial<TemplateSyntaxError>).lineNumber ??
			/on line (\d+)/.exec(firstLine)?.[1] ??
			source.split("\n").length;
		const problem = (
			/^Lexical/.test(firstLine)
				? "an unclosed comment, or a character that is not text"
				: (otherLines.at(-1) ?? firstLine)
		)
			.replace(/ - \d+:\d+$/, "")
			.replace(/^(".*") not defined in .*/, "unknown variable $1; docs/templates.md lists the variables")
			.replace(/^Expecting .*'OPEN_ENDBLOCK'.*got 'EOF'/, "a {{#block}} is never closed; expected its {{/block}}");
		throw new Error(`${file}:${line}: ${problem}.`, { cause: error });
	}
}

/** Compiles `source`. Throws an error with `file`, the line and the expected syntax if it is invalid. */
export function compileTemplate(source: string, file: string): Template {
	if (!source.trim()) throw new Error(`${file}:1: the template is empty.`);
	const program = withErrorLocation(file, source, () => Handlebars.parseWithoutProcessing(source));
	const metadata = withErrorLocation(file, source, () => analyzeTemplate(program));
	// `preventIndent` keeps an indented block from indenting the user's messages in it.
	const compiled = Handlebars.compile(program, { noEscape: true, strict: true, preventIndent: true });
	return {
		...metadata,
		render(data, blockRenderers, renderNote) {
			const helpers = {
				budget: () => "",
				file(path: string): string {
					const text = data.projectFiles.find((file) => file.path === path)?.text;
					return text
						? formatLabelledText(`The file ${path}:`, text)
						: `The file ${path} ${text === "" ? "is empty" : "does not exist"}.`;
				},
				note(this: unknown, title: string, { fn, hash }: handlebars.HelperOptions): string {
					return renderNote({ title: title.trim(), maxWords: hash.words ?? DEFAULT_MAX_WORDS, guidance: fn(this) });
				},
			};
			const partials = Object.fromEntries(BLOCK_NAMES.map((name) => [name, () => blockRenderers[name](data)]));
			return withErrorLocation(file, source, () => compiled(data, { helpers, partials }));
		},
	};
}
