using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Threading.Tasks;
using Server;
using Server.Commands;
using Server.Mobiles;
using Server.Services.TownCryer;

/// <summary>The stand-in's main loop, `mono game.exe FOLDER`, and the lines typed at it.</summary>
public static class Game
{
    private static string SavePath => Path.Combine(Core.BaseDirectory, "Saves", "Mobiles.bin");

    private static int Cries => GlobalTownCrierEntryList.Instance.Entries.Count;

    public static void Main(string[] arguments)
    {
        Core.BaseDirectory = arguments[0];
        Semel.Shard.SemelPlugin.Configure();
        Persistence.Deserialize(SavePath, ReadMobiles);
        EventSink.WorldLoad();
        EventSink.ServerStarted();
        var typed = new BlockingCollection<string>();
        Task.Run(() =>
        {
            for (var line = Console.ReadLine(); line != null; line = Console.ReadLine())
                typed.Add(line);
        });
        while (true)
        {
            Timer.Repeating();
            while (Timer.Due.Count > 0)
                Timer.Due.Dequeue()();
            string line;
            if (typed.TryTake(out line, 2))
                Obey(line);
        }
    }

    private static void Obey(string line)
    {
        if (line == "look")
            Console.WriteLine(
                $"[look] cries {Cries}, articles {TownCryerSystem.NewsEntries.Count}, "
                + $"creatures {World.Mobiles.Count}");
        else if (line == "save")
            Save();
        else if (line == "slay")
            World.Mobiles.Values.ToList().ForEach(mobile => mobile.Delete());
        else if (line == "tame")
            ((BaseCreature)World.Mobiles.Values.First()).Owners.Add(new Mobile());
        else if (line == "fight")
            Fight();
        else
            CommandSystem.Only(new CommandEventArgs { ArgString = line.Split(' ')[1] });
    }

    private static void Save()
    {
        EventSink.BeforeWorldSave(null);
        Persistence.Serialize(SavePath, writer =>
        {
            writer.Write(World.Mobiles.Count);
            foreach (var mobile in World.Mobiles.Values)
            {
                writer.Write(mobile);
                writer.Write(mobile.CreationTime);
            }
        });
        EventSink.WorldSave(null);
        Console.WriteLine($"[saved] cries {Cries}");
        EventSink.AfterWorldSave(null);
    }

    private static void ReadMobiles(GenericReader reader)
    {
        for (var left = reader.ReadInt(); left > 0; left--)
        {
            var rabbit = new Rabbit { Serial = reader.ReadInt() };
            rabbit.CreationTime = reader.ReadDateTime();
            World.Mobiles[rabbit.Serial] = rabbit;
        }
    }

    /// <summary>A rabbit dies, and then a tamer's pet finishes a champion off.</summary>
    private static void Fight()
    {
        var tamer = new Mobile { RawName = "a tamer", Player = true };
        var mage = new Mobile { RawName = "a mage", Player = true };
        var pet = new Rabbit { Master = tamer };
        var yew = new Region { Name = "Yew" };
        var boss = new BaseChampion
        {
            RawName = "The warlord", X = 5, Y = 6, Region = new Region { Parent = yew },
        };
        Func<Mobile, int, DamageEntry> hit =
            (who, amount) => new DamageEntry { Damager = who, DamageGiven = amount };
        var bite = hit(pet, 8);
        bite.Responsible = new List<DamageEntry> { hit(tamer, 8) };
        boss.DamageEntries.AddRange(new[] { hit(mage, 9), hit(tamer, 2), bite, hit(boss, 99) });
        EventSink.CreatureDeath(new Death { Creature = new Rabbit(), Killer = mage });
        EventSink.CreatureDeath(new Death { Creature = boss, Killer = pet });
    }
}
