package io.fuselage.systemds.runtime;

import io.fuselage.systemds.agent.Settings;
import java.util.List;
import org.apache.sysds.conf.ConfigurationManager;
import org.apache.sysds.hops.recompile.Recompiler;
import org.apache.sysds.parser.StatementBlock;
import org.apache.sysds.runtime.controlprogram.BasicProgramBlock;
import org.apache.sysds.runtime.controlprogram.ForProgramBlock;
import org.apache.sysds.runtime.controlprogram.FunctionProgramBlock;
import org.apache.sysds.runtime.controlprogram.IfProgramBlock;
import org.apache.sysds.runtime.controlprogram.LocalVariableMap;
import org.apache.sysds.runtime.controlprogram.Program;
import org.apache.sysds.runtime.controlprogram.ProgramBlock;
import org.apache.sysds.runtime.controlprogram.WhileProgramBlock;
import org.apache.sysds.runtime.controlprogram.caching.MatrixObject;
import org.apache.sysds.runtime.controlprogram.context.ExecutionContext;
import org.apache.sysds.runtime.instructions.Instruction;
import org.apache.sysds.runtime.instructions.cp.CPInstruction;
import org.apache.sysds.runtime.instructions.cp.CPOperand;
import org.apache.sysds.runtime.instructions.cp.Data;
import org.apache.sysds.runtime.instructions.cp.FunctionCallCPInstruction;
import org.apache.sysds.runtime.instructions.cp.IntObject;
import org.apache.sysds.runtime.instructions.cp.MatrixIndexingCPInstruction;
import org.apache.sysds.runtime.instructions.cp.ScalarObject;

/**
 * Walks through a part of a script with shapes in place of matrices, and gives its instructions to a dispatcher of its
 * own. It takes both arms of a branch that depends on cells, and two turns of each loop, since the first turn often
 * starts from zeros on the host.
 */
final class Scout {
    private static final int MAX_INSTRUCTIONS = 50_000;
    private static final int MAX_CALL_DEPTH = 8;

    private final Dispatcher dispatcher;
    private final Program program;
    private int instructions;
    private int callDepth;
    /** Whether this is in a function that SystemDS recompiles as a whole, which it does without inserting literals. */
    private boolean recompiledOnce;

    Scout(Settings settings, Rehearsal rehearsal, Program program) {
        dispatcher = new Dispatcher(settings, rehearsal, new Report());
        this.program = program;
    }

    void run(List<ProgramBlock> blocks, ExecutionContext shapes, boolean isRecompiledOnce) {
        boolean outer = recompiledOnce;
        recompiledOnce = isRecompiledOnce;
        walk(blocks, shapes);
        recompiledOnce = outer;
    }

    private void walk(List<ProgramBlock> blocks, ExecutionContext shapes) {
        for (ProgramBlock block : blocks) {
            if (instructions > MAX_INSTRUCTIONS || Thread.currentThread().isInterrupted()) {
                return;
            }
            try {
                visit(block, shapes);
            } catch (RuntimeException unforeseeable) {
                // For example, the block needs a list or a frame, which a scout does not follow.
                block.getStatementBlock().variablesUpdated().getVariableNames().forEach(shapes::removeVariable);
            }
        }
    }

    private void visit(ProgramBlock block, ExecutionContext shapes) {
        if (block instanceof BasicProgramBlock basic) {
            execute(instructionsOf(basic, shapes), block, shapes);
        } else if (block instanceof IfProgramBlock branch) {
            ScalarObject test = evaluate(branch.getPredicate(), block, shapes);
            if (test == Rehearsal.UNKNOWN) {
                bothArms(branch, shapes);
            } else {
                walk(test.getBooleanValue() ? branch.getChildBlocksIfBody() : branch.getChildBlocksElseBody(), shapes);
            }
        } else if (block instanceof WhileProgramBlock loop) {
            for (int turn = 0; turn < 2 && evaluate(loop.getPredicate(), block, shapes).getBooleanValue(); turn++) {
                walk(loop.getChildBlocks(), shapes);
                forgetNumbers(block, shapes);
            }
        } else if (block instanceof ForProgramBlock loop) {
            ScalarObject from = evaluate(loop.getFromInstructions(), block, shapes);
            ScalarObject to = evaluate(loop.getToInstructions(), block, shapes);
            for (ScalarObject index : List.of(from, to)) {
                shapes.setVariable(loop.getIterVar(),
                        index == Rehearsal.UNKNOWN ? index : new IntObject(index.getLongValue()));
                walk(loop.getChildBlocks(), shapes);
                forgetNumbers(block, shapes);
            }
        }
    }

    /** As SystemDS would recompile them. That works on a copy of the block's operators. */
    private List<Instruction> instructionsOf(BasicProgramBlock block, ExecutionContext shapes) {
        StatementBlock statements = block.getStatementBlock();
        if (statements == null || !statements.requiresRecompilation()
                || !ConfigurationManager.isDynamicRecompilation()) {
            return block.getInstructions();
        } else if (ConfigurationManager.isCodegenEnabled()) {
            throw new UnsupportedOperationException("recompiling would generate classes, and count them");
        }
        StatementBlock copy = new StatementBlock();
        copy.setDMLProg(statements.getDMLProg());
        copy.setLiveIn(statements.liveIn());
        copy.setLiveOut(statements.liveOut());
        copy.setUpdatedVariables(statements.variablesUpdated());
        copy.setReadVariables(statements.variablesRead());
        ExecutionContext known = new Rehearsal.Shapes(new LocalVariableMap(shapes.getVariables()));
        known.getVariables().entrySet().removeIf(variable -> variable.getValue() == Rehearsal.UNKNOWN);
        return Recompiler.recompileHopsDag(copy, statements.getHops(), known, null, false, !recompiledOnce, 0);
    }

    private void execute(List<Instruction> list, ProgramBlock block, ExecutionContext shapes) {
        for (Instruction instruction : list) {
            instructions++;
            if (instruction instanceof FunctionCallCPInstruction call) {
                dispatcher.flush();
                call(call, shapes);
                continue;
            } else if (!(instruction instanceof CPInstruction)) {
                continue;
            }
            try {
                guessEnds(instruction, shapes);
                dispatcher.process(dispatcher.preprocess(instruction, shapes), shapes, block);
            } catch (RuntimeException unforeseeable) {
                // Its result keeps the shape that SystemDS's compiler has found, if any.
            }
        }
        dispatcher.flush();
    }

    /** A range whose place depends on cells may still have a known size, and all ranges of a size share a kernel. */
    private static void guessEnds(Instruction instruction, ExecutionContext shapes) {
        if (instruction instanceof MatrixIndexingCPInstruction range && range.getOpcode().equals("rightIndex")
                && shapes.getVariable(range.getRowLower().getName()) == Rehearsal.UNKNOWN
                && shapes.getVariable(range.getRowUpper().getName()) == Rehearsal.UNKNOWN
                && shapes.getVariable(range.output.getName()) instanceof MatrixObject rows && rows.getNumRows() > 0) {
            shapes.setVariable(range.getRowLower().getName(), new IntObject(1));
            shapes.setVariable(range.getRowUpper().getName(), new IntObject(rows.getNumRows()));
        }
    }

    private ScalarObject evaluate(List<Instruction> predicate, ProgramBlock block, ExecutionContext shapes) {
        execute(predicate, block, shapes);
        return shapes.removeVariable(ProgramBlock.PRED_VAR) instanceof ScalarObject value ? value : Rehearsal.UNKNOWN;
    }

    private void bothArms(IfProgramBlock branch, ExecutionContext shapes) {
        ExecutionContext yes = new Rehearsal.Shapes(new LocalVariableMap(shapes.getVariables()));
        walk(branch.getChildBlocksIfBody(), yes);
        walk(branch.getChildBlocksElseBody(), shapes);
        for (String name : yes.getVariables().keySet()) {
            Data value = yes.getVariable(name);
            boolean differs = value instanceof ScalarObject number
                    && shapes.getVariable(name) instanceof ScalarObject other
                    && !number.getValue().equals(other.getValue());
            shapes.setVariable(name, differs ? Rehearsal.UNKNOWN : value);
        }
    }

    private void call(FunctionCallCPInstruction call, ExecutionContext shapes) {
        FunctionProgramBlock function = program.getFunctionProgramBlock(call.getNamespace(), call.getFunctionName());
        ExecutionContext inner = new Rehearsal.Shapes(new LocalVariableMap());
        for (int at = 0; at < call.getInputs().length; at++) {
            CPOperand argument = call.getInputs()[at];
            Rehearsal.set(inner, call.getFunArgNames().get(at),
                    argument.isLiteral() ? shapes.getScalarInput(argument) : shapes.getVariable(argument.getName()));
        }
        if (callDepth < MAX_CALL_DEPTH) {
            callDepth++;
            run(function.getChildBlocks(), inner, function.isRecompileOnce());
            callDepth--;
        }
        List<String> outputs = call.getBoundOutputParamNames();
        for (int at = 0; at < Math.min(outputs.size(), function.getOutputParams().size()); at++) {
            Rehearsal.set(shapes, outputs.get(at), inner.getVariable(function.getOutputParams().get(at).getName()));
        }
    }

    private static void forgetNumbers(ProgramBlock loop, ExecutionContext shapes) {
        for (String name : loop.getStatementBlock().variablesUpdated().getVariableNames()) {
            if (shapes.getVariable(name) instanceof ScalarObject) {
                shapes.setVariable(name, Rehearsal.UNKNOWN);
            }
        }
    }
}
