using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Threading;
using Semel.Link;

/// <summary>A main loop around the C# bridge, for the tests: `mono host.exe PORT`.</summary>
public static class Host
{
    public static void Main(string[] arguments)
    {
        // A host's own way of writing numbers must not reach the wire.
        Thread.CurrentThread.CurrentCulture = new CultureInfo("de-DE");
        var options = new BridgeOptions
        {
            Port = int.Parse(arguments[0]),
            KeyCapacity = 100,
            Conformance = true,
        };
        var clock = options.Clock;
        long skippedSeconds = 0;
        options.Clock = () => clock() + skippedSeconds;
        var bridge = new Bridge(options);

        bridge.Command("skip", request => skippedSeconds += (long)request.Args["seconds"]);
        bridge.Command("odd", request => OddResult((string)request.Args["which"]));
        var toEmit = 0L;
        bridge.Command("flood", request => toEmit = (long)request.Args["events"]);

        var filler = new JsonObject { ["filler"] = new string('x', 200000) };
        while (true)
        {
            bridge.Poll();
            if (toEmit > 0)
            {
                bridge.Emit("filler", filler);
                if (--toEmit == 0)
                    Console.WriteLine("the loop is still running");
            }
            Thread.Sleep(1);
        }
    }

    private static object OddResult(string which)
    {
        var loop = new List<object>();
        loop.Add(loop);
        return new Dictionary<string, object>
        {
            ["no JSON"] = new object(),
            ["not finite"] = double.NaN,
            ["too long"] = new string('x', Protocol.FrameBytes),
            ["a loop"] = loop,
            ["throws"] = new[] { 0 }.Select(zero => 1 / zero),
        }[which];
    }
}
